// The host's way into the block kernel. Each precision has a file of its own, since both take long
// to compile.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_ENTRY_POINTS_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_ENTRY_POINTS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/cuda/block/stages.h"

namespace spectrad::cuda::block {

template <typename Real>
struct EntryPoints {
  static cudaError_t AllowSharedBytes(int bytes);
  static cudaError_t Run(const Launch& launch, std::uint32_t blocks, int threads, int shared_bytes,
                         cudaStream_t stream);
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_ENTRY_POINTS_H_
