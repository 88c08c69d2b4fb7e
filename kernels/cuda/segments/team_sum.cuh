#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_TEAM_SUM_CUH_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_TEAM_SUM_CUH_

#include "kernels/tensor/element.h"

namespace spectrad::cuda {

// The sum over each team of `team` neighbouring threads, a power of two, in an order that depends
// on that size alone. Called by all threads of a block, with `shared` for each warp's sum; that
// needs a barrier before it is used again.
template <typename Real>
__device__ __forceinline__ Complex<Real> TeamSum(Complex<Real> z, int team, Complex<Real>* shared) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (step >= team) continue;
    z = {z.re + __shfl_xor_sync(~0U, z.re, step), z.im + __shfl_xor_sync(~0U, z.im, step)};
  }
  if (team <= 32) return z;
  if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = z;
  __syncthreads();
  const Complex<Real>* warps = shared + (threadIdx.x & -team) / 32;
  z = warps[0];
  for (int warp = 1; warp < team / 32; ++warp) z = {z.re + warps[warp].re, z.im + warps[warp].im};
  return z;
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_TEAM_SUM_CUH_
