// The shape of kernels that give each thread an element at a time.

#ifndef SPECTRAD_KERNELS_CUDA_LAUNCH_CUH_
#define SPECTRAD_KERNELS_CUDA_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {

inline constexpr int kMaxBlocks = 1 << 16;

// The index is unsigned because the compiler divides those in 32 bits whenever they fit.
template <typename Body>
__global__ void __launch_bounds__(256)
    ForEachKernel(std::uint64_t first, std::uint64_t count, const __grid_constant__ Body body) {
  const std::uint64_t step = std::uint64_t{gridDim.x} * blockDim.x;
  for (std::uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)
    body(first + i);
}

// Calls `body(i)` on the device for `count` numbers i from `first` on. `count` is at least 1.
template <typename Body>
cudaError_t ForEach(std::int64_t count, cudaStream_t stream, const Body& body,
                    std::int64_t first = 0) {
  const int blocks = std::min<std::int64_t>(CeilDiv(count, 256), kMaxBlocks);
  ForEachKernel<<<blocks, 256, 0, stream>>>(first, count, body);
  return cudaGetLastError();
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_LAUNCH_CUH_
