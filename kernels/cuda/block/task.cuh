// Runs the stages of a task. The general kernel (kernel.cuh) finds out at run time what each is. A
// specialized one (../specialize/source.h) names them in its source.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_TASK_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_TASK_CUH_

#include "kernels/cuda/block/fft_stages.cuh"
#include "kernels/cuda/block/move_stage.cuh"
#include "kernels/cuda/block/segment_stages.cuh"

namespace spectrad::cuda::block {

// Runs the stage that lies `at` bytes into the launch, which is no Move. `kChoice` is its radix.
template <StageKind kKind, int kChoice = kAny, typename Real>
__device__ __forceinline__ void RunStage(int at, Block<Real>& block) {
  using enum StageKind;
  const Launch& launch = block.launch;
  if constexpr (kKind == kPass) {
    RunPass<kChoice>(at, block);
  } else if constexpr (kKind == kGuard) {
    RunGuard(Peek<Guard>(launch, at), block);
    block.unusual = false;
  } else if constexpr (kKind == kPrimeButterflies) {
    RunPrimeButterflies(Peek<PrimeButterflies>(launch, at), block);
  } else if constexpr (kKind == kUntangle || kKind == kTangle) {
    RunRealBins<kKind == kUntangle>(Peek<RealBins>(launch, at), block);
  } else if constexpr (kKind == kMirror) {
    RunMirror(Peek<RealBins>(launch, at), block);
  } else if constexpr (kKind == kClearImaginary) {
    RunClearImaginary(Peek<ClearImaginary>(launch, at), block);
  } else if constexpr (kKind == kFindTrend) {
    RunFindTrend(Peek<FindTrend>(launch, at), block);
  } else {
    static_assert(kKind == kStoreExtreme);
    RunStoreExtreme(at, block);
  }
}

// The barrier after a stage. Returns whether its careful stages must run.
template <typename Real>
__device__ __forceinline__ bool EndStage(int at, Block<Real>& block) {
  const Stage& stage = Peek<Stage>(block.launch, at);
  if (stage.careful_bytes == 0) {
    if (!stage.overlaps_next) __syncthreads();
    return false;
  }
  // The vote tells the compiler that a warp's threads agree.
  block.shifted = __any_sync(~0U, __syncthreads_or(block.unusual));
  return block.shifted;
}

// Calls `run_stages(block)` for each round of the task that lies `at` bytes into the launch, as its
// block of that `number`.
template <typename Real, typename RunStages>
__device__ __forceinline__ void RunRounds(const Launch& launch, int at, std::uint32_t number,
                                          RunStages run_stages) {
  extern __shared__ double2 shared[];
  const Task& task = Peek<Task>(launch, at);
  Block<Real> block = {launch, task, reinterpret_cast<std::byte*>(shared),
                       number << task.log_lines};
  SPECTRAD_ROLLED
  for (; block.round != task.rounds; ++block.round) run_stages(block);
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_TASK_CUH_
