// The primitives that are one kernel each. `buffers` holds the address of each of the program's
// buffers.

#ifndef SPECTRAD_KERNELS_CUDA_KERNELS_H_
#define SPECTRAD_KERNELS_CUDA_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/program/primitives.h"

namespace spectrad::cuda {

struct KernelCall {
  std::int64_t rows;
  std::byte* const* buffers;
  std::byte* scratch;
  cudaStream_t stream;
};

cudaError_t EnqueueKernel(const Pointwise& pointwise, const KernelCall& call);
cudaError_t EnqueueKernel(const Combine& combine, const KernelCall& call);
cudaError_t EnqueueKernel(const Fold& fold, const KernelCall& call);
cudaError_t EnqueueKernel(const Window& window, const KernelCall& call);
cudaError_t EnqueueKernel(const MarkPeaks& mark, const KernelCall& call);
// Needs PeakCells for each run as scratch.
cudaError_t EnqueueKernel(const PickPeaks& pick, const KernelCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_KERNELS_H_
