// The general block kernel: finds its task, and runs that task's stages. stages.h describes both.
//
// A launch is one pass over global memory. Several blocks share a multiprocessor, so that some load
// or store while others compute.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_KERNEL_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_KERNEL_CUH_

#include "kernels/cuda/block/entry_points.h"
#include "kernels/cuda/block/task.cuh"

namespace spectrad::cuda::block {

// Takes a fragment through the actions from `at` on, which come in the order of their groups.
template <typename Real>
__device__ __forceinline__ void RunActions(int at, Block<Real>& block, TeamMember member,
                                           Fragment<Real>& fragment) {
  using enum ActionKind;
  const auto kind = [&] { return Peek<Action>(block.launch, at).kind; };
  const auto advance = [&] {
    __syncwarp();
    at += Peek<Action>(block.launch, at).bytes;
  };
  if (kind() <= kReadBins) {
    if (kind() == kPassFromShared) {
      RunAction<kPassFromShared>(at, block, member, fragment);
    } else if (kind() == kRead) {
      RunAction<kRead>(at, block, member, fragment);
    } else {
      RunAction<kReadBins>(at, block, member, fragment);
    }
    advance();
  }
  if (kind() == kLocate) {
    RunAction<kLocate>(at, block, member, fragment);
    advance();
  }
  if (kind() == kLoad) {
    RunAction<kLoad>(at, block, member, fragment);
    advance();
  }
  if (kind() == kScale) {
    RunAction<kScale>(at, block, member, fragment);
    advance();
  }
#pragma unroll 1
  for (; kind() < kWatch; advance()) {
    fragment.located = Anew(fragment.located);
    fragment.number = Anew(fragment.number);
    if (kind() == kApply) {
      RunAction<kApply>(at, block, member, fragment);
    } else if (kind() == kRotate) {
      RunAction<kRotate>(at, block, member, fragment);
    } else if (kind() == kRotateBack) {
      RunAction<kRotateBack>(at, block, member, fragment);
    } else if (kind() == kClear) {
      RunAction<kClear>(at, block, member, fragment);
    } else if (kind() == kMultiplyWindow) {
      RunAction<kMultiplyWindow>(at, block, member, fragment);
    } else {
      RunAction<kPower>(at, block, member, fragment);
    }
  }
  if (kind() == kWatch) {
    RunAction<kWatch>(at, block, member, fragment);
    advance();
  }
  if (kind() == kStore) return RunAction<kStore>(at, block, member, fragment);
  if (!member.active) return;
  if (kind() == kPassToShared) return RunAction<kPassToShared>(at, block, member, fragment);
  if (kind() == kWrite) return RunAction<kWrite>(at, block, member, fragment);
  if (kind() == kAccumulate) return RunAction<kAccumulate>(at, block, member, fragment);
  RunAction<kMax>(at, block, member, fragment);
}

template <typename Real>
__device__ __forceinline__ void RunAnyStage(int at, Block<Real>& block) {
  using enum StageKind;
  switch (Peek<Stage>(block.launch, at).kind) {
    case kMove:
      return RunMove(at, block, [&](TeamMember member, Fragment<Real>& fragment) SPECTRAD_INLINED {
        RunActions(at + sizeof(Move), block, member, fragment);
      });
    case kPass:
      return RunStage<kPass>(at, block);
    case kGuard:
      return RunStage<kGuard>(at, block);
    case kPrimeButterflies:
      return RunStage<kPrimeButterflies>(at, block);
    case kUntangle:
      return RunStage<kUntangle>(at, block);
    case kTangle:
      return RunStage<kTangle>(at, block);
    case kMirror:
      return RunStage<kMirror>(at, block);
    case kClearImaginary:
      return RunStage<kClearImaginary>(at, block);
    case kFindTrend:
      return RunStage<kFindTrend>(at, block);
    case kStoreExtreme:
      return RunStage<kStoreExtreme>(at, block);
  }
}

template <typename Real>
__global__ void __launch_bounds__(MostThreads(sizeof(Real) == 8), 1)
    RunTasks(const __grid_constant__ Launch launch) {
  const auto task_at = [&](int at) -> const Task& { return Peek<Task>(launch, at); };
  int start = 0;
  std::uint32_t number = blockIdx.x;
  for (; number >= task_at(start).blocks; start += task_at(start).bytes) {
    number -= task_at(start).blocks;
  }
  RunRounds<Real>(launch, start, number, [&](Block<Real>& block) SPECTRAD_INLINED {
#pragma unroll 1
    for (int at = start + sizeof(Task); at < start + block.task.bytes;) {
      RunAnyStage(at, block);
      const Stage& stage = Peek<Stage>(launch, at);
      at += stage.bytes + (EndStage(at, block) ? 0 : stage.careful_bytes);
    }
  });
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
