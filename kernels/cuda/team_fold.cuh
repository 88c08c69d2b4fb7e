#ifndef SPECTRAD_KERNELS_CUDA_TEAM_FOLD_CUH_
#define SPECTRAD_KERNELS_CUDA_TEAM_FOLD_CUH_

#include <array>

#include "kernels/tensor/element.h"

namespace spectrad::cuda {

// Joins the values of each `lanes` neighbouring threads, a power of two up to 32. All threads of a
// warp must call it.
template <typename Value, typename Join>
__device__ __forceinline__ Value FoldLanes(Value value, int lanes, Join join) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (step >= lanes) continue;
    auto words = BitCast<std::array<int, sizeof(Value) / sizeof(int)>>(value);
#pragma unroll
    for (int i = 0; i < words.size(); ++i) words[i] = __shfl_xor_sync(~0U, words[i], step);
    value = join(value, BitCast<Value>(words));
  }
  return value;
}

// Joins the values of each team of `team` neighbouring threads, a power of two, in an order that
// depends on that size alone. `join` must be commutative. Called by all threads of a block, with
// `shared` for each warp's value; that needs a barrier before it is used again.
template <typename Value, typename Join>
__device__ __forceinline__ Value TeamFold(Value value, int team, Value* shared, Join join) {
  value = FoldLanes(value, team, join);
  if (team <= 32) return value;
  if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = value;
  __syncthreads();
  const Value* warps = shared + (threadIdx.x & -team) / 32;
  value = warps[0];
  for (int warp = 1; warp < team / 32; ++warp) value = join(value, warps[warp]);
  return value;
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_TEAM_FOLD_CUH_
