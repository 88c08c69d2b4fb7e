// The block kernel: finds its task, and runs that task's stages. stages.h describes both.
//
// A launch is one pass over global memory. Several blocks share a multiprocessor, so that some load
// or store while others compute.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_KERNEL_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_KERNEL_CUH_

#include "kernels/cuda/block/entry_points.h"
#include "kernels/cuda/block/fft_stages.cuh"
#include "kernels/cuda/block/move_stage.cuh"
#include "kernels/cuda/block/segment_stages.cuh"

namespace spectrad::cuda::block {

template <typename Real>
__device__ __forceinline__ void RunStage(int at, Block<Real>& block) {
  const Launch& launch = block.launch;
  switch (reinterpret_cast<const Stage*>(launch.bytes + at)->kind) {
    case StageKind::kMove:
      RunMove(at, block);
      break;
    case StageKind::kPass:
      RunPass(at, block);
      break;
    case StageKind::kGuard:
      RunGuard(Next<Guard>(launch, at), block);
      block.unusual = false;
      break;
    case StageKind::kPrimeButterflies:
      RunPrimeButterflies(Next<PrimeButterflies>(launch, at), block);
      break;
    case StageKind::kUntangle:
      RunRealBins<true>(Next<RealBins>(launch, at), block);
      break;
    case StageKind::kTangle:
      RunRealBins<false>(Next<RealBins>(launch, at), block);
      break;
    case StageKind::kMirror:
      RunMirror(Next<RealBins>(launch, at), block);
      break;
    case StageKind::kClearImaginary:
      RunClearImaginary(Next<ClearImaginary>(launch, at), block);
      break;
    case StageKind::kFindTrend:
      RunFindTrend(Next<FindTrend>(launch, at), block);
      break;
    case StageKind::kStoreExtreme:
      RunStoreExtreme(at, block);
      break;
  }
}

template <typename Real>
__global__ void __launch_bounds__(MostThreads(sizeof(Real) == 8), 1)
    RunTasks(const __grid_constant__ Launch launch) {
  extern __shared__ double2 shared[];
  const auto task_at = [&](int at) -> const Task& { return Next<Task>(launch, at); };
  int start = 0;
  std::uint32_t number = blockIdx.x;
  for (; number >= task_at(start).blocks; start += task_at(start).bytes) {
    number -= task_at(start).blocks;
  }
  const Task& task = task_at(start);
  Block<Real> block = {launch, task, reinterpret_cast<std::byte*>(shared),
                       number << task.log_lines};
#pragma unroll 1
  for (; block.round != task.rounds; ++block.round) {
#pragma unroll 1
    for (int at = start + sizeof(Task); at < start + task.bytes;) {
      RunStage(at, block);
      const Stage& stage = *reinterpret_cast<const Stage*>(launch.bytes + at);
      at += stage.bytes;
      if (stage.careful_bytes == 0) {
        if (!stage.overlaps_next) __syncthreads();
        continue;
      }
      // The vote tells the compiler that a warp's threads agree.
      block.shifted = __any_sync(~0U, __syncthreads_or(block.unusual));
      if (!block.shifted) at += stage.careful_bytes;
    }
  }
}

template <typename Real>
cudaError_t EntryPoints<Real>::AllowSharedBytes(int bytes) {
  return cudaFuncSetAttribute(RunTasks<Real>, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

template <typename Real>
cudaError_t EntryPoints<Real>::Run(const Launch& launch, std::uint32_t blocks, int threads,
                                   int shared_bytes, cudaStream_t stream) {
  RunTasks<Real><<<blocks, threads, shared_bytes, stream>>>(launch);
  return cudaGetLastError();
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_KERNEL_CUH_
