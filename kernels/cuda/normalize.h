// Takes out and puts back the shifts of kernels/formulas/exponents.h.

#ifndef SPECTRAD_KERNELS_CUDA_NORMALIZE_H_
#define SPECTRAD_KERNELS_CUDA_NORMALIZE_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/tensor/dtype.h"

namespace spectrad::cuda {

// `count` runs of n real floats, which stand for their values times a factor for each run.
struct FactoredRuns {
  Dtype dtype;
  std::int64_t count;
  std::int64_t n;
  void* values;
  void* factors;
};

// Writes `runs` that stand for the source times `scale`. `scratch` has SweepScratchBytes().
cudaError_t EnqueueNormalize(const void* source, double scale, const FactoredRuns& runs,
                             std::byte* scratch, cudaStream_t stream);

// Multiplies the values by their factors, in place. A factor of 1 costs no pass over its run.
cudaError_t EnqueueApplyFactors(const FactoredRuns& runs, cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_NORMALIZE_H_
