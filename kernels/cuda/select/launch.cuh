// Launches of the selection's kernels, which may start before the kernel that they follow has
// ended.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_LAUNCH_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/cuda/select/runs.h"

namespace spectrad::cuda {

// Lets the next kernel start, if it is launched `early`.
__device__ __forceinline__ void AdmitNextKernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// A kernel that is launched `early` calls this before it touches what the one before it writes.
__device__ __forceinline__ void AwaitPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

struct Grid {
  std::int64_t blocks;
  int threads;
  // Whether its blocks have the shared memory to sort.
  bool sorts;
  bool early = false;
};

template <typename... Parameters, typename... Arguments>
cudaError_t Launch(void (*kernel)(Parameters...), const Grid& grid, const SelectCall& call,
                   const Arguments&... arguments) {
  if (grid.blocks > 0x7fffffff) return cudaErrorInvalidConfiguration;
  const std::size_t shared_bytes = grid.sorts ? SortSharedBytes(grid.threads) : 0;
  if (shared_bytes > 40 << 10) {
    // Always the same value, since other threads launch the same kernel.
    const cudaError_t error =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             SortSharedBytes(call.problem.max_threads));
    if (error != cudaSuccess) return error;
  }
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {dim3(grid.blocks),
                                     dim3(grid.threads),
                                     shared_bytes,
                                     call.stream,
                                     &early,
                                     grid.early && call.problem.overlaps_launches ? 1U : 0U};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_LAUNCH_CUH_
