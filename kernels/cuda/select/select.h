// The Select primitive: rows * count runs of n elements to as many runs of k values and k indices.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_SELECT_H_
#define SPECTRAD_KERNELS_CUDA_SELECT_SELECT_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/select/plan.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

SelectProblem ProblemOf(const Select& select, std::int64_t rows, const cudaDeviceProp& gpu);

// At most twice the bytes of the input and the outputs together.
std::int64_t SelectScratchBytes(const SelectProblem& problem);

struct SelectBuffers {
  // Aligned to 16 bytes, and readable up to a multiple of 16.
  const void* source;
  void* values;
  std::int64_t* indices;
  std::byte* scratch;
};

// Does not wait for the device. `plan` is ChoosePlan(problem), except in tests.
cudaError_t EnqueueSelect(const Select& select, const SelectProblem& problem,
                          const SelectPlan& plan, const SelectBuffers& buffers,
                          cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_SELECT_H_
