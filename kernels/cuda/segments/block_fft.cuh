// A forward transform of 256 to 4096 complex floats by a team of N / 16 threads.
//
// Thread t holds elements t + j N / 16, for j below 16, both before and after. It is Stockham's
// algorithm with radices 16, 16 and N / 256: each pass is a small transform in registers, and the
// elements change hands in shared memory between passes.

#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_BLOCK_FFT_CUH_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_BLOCK_FFT_CUH_

#include "kernels/formulas/elementwise.h"

namespace spectrad::cuda {

using Complex32 = Complex<float>;

// z exp(-2 pi i k / 16), for k below 8. It folds to a few instructions once k is a constant.
__device__ __forceinline__ Complex32 Turn(Complex32 z, int k) {
  constexpr float kCos = 0.92387953251128676F, kSin = 0.38268343236508977F,
                  kRoot = 0.70710678118654752F;
  if (k >= 4) z = {z.im, -z.re};
  if (k % 4 == 0) return z;
  if (k % 4 == 2) return {kRoot * (z.re + z.im), kRoot * (z.im - z.re)};
  return Multiply(z, k % 4 == 1 ? Complex32{kCos, -kSin} : Complex32{kSin, -kCos});
}

// Transforms the R registers z[0], z[kStride], and so on, in place.
template <int R, int kStride>
__device__ __forceinline__ void SmallFft(Complex32* z) {
  if constexpr (R > 1) {
    SmallFft<R / 2, 2 * kStride>(z);
    SmallFft<R / 2, 2 * kStride>(z + kStride);
    Complex32 result[R];
#pragma unroll
    for (int k = 0; k < R / 2; ++k) {
      const Complex32 even = z[2 * k * kStride], odd = Turn(z[(2 * k + 1) * kStride], k * 16 / R);
      result[k] = {even.re + odd.re, even.im + odd.im};
      result[k + R / 2] = {even.re - odd.re, even.im - odd.im};
    }
#pragma unroll
    for (int k = 0; k < R; ++k) z[k * kStride] = result[k];
  }
}

// The shared memory of a block of 256 threads, which is 4096 / N teams.
template <int N>
struct BlockFft {
  static constexpr int kThreads = 256, kTeam = N / 16, kLastRadix = N / 256;

  // A spare element after each 16 keeps the strided writes in different banks.
  Complex32 elements[17 * kThreads];
  // exp(-2 pi i a b / n) at [a][b], for n = 256, N and N / 16. The last pass multiplies two.
  Complex32 second[16][16], fine[16][16], coarse[16][16];

  // Needs a barrier before Run().
  __device__ __forceinline__ void Prepare() {
    const int a = threadIdx.x / 16, b = threadIdx.x % 16;
    const auto root = [&](int n) {
      Complex32 w;
      sincospif(-2.0F * (a * b) / n, &w.im, &w.re);
      return w;
    };
    second[a][b] = root(256), fine[a][b] = root(N), coarse[a][b] = root(N / 16);
  }

  // Called by all threads of the block. `after_barrier` promises that each team of more than a warp
  // has passed one since the last call.
  __device__ __forceinline__ void Run(Complex32 (&z)[16], bool after_barrier) {
    const int t = threadIdx.x % kTeam;
    SmallFft<16, 1>(z);
    if (kTeam <= 32 || !after_barrier) Synchronize();
    Exchange(z, 17 * t, 1);
#pragma unroll
    for (int r = 1; r < 16; ++r) z[r] = Multiply(z[r], second[r][t % 16]);
    SmallFft<16, 1>(z);
    if constexpr (kLastRadix > 1) {
      constexpr int kButterflies = 16 / kLastRadix;
      Synchronize();
      Exchange(z, t / 16 * 17 * 16 + t % 16, 17);
#pragma unroll
      for (int u = 0; u < kButterflies; ++u) {
#pragma unroll
        for (int r = 1; r < kLastRadix; ++r) {
          const Complex32 w = Multiply(coarse[r][t / 16 + u * kTeam / 16], fine[r][t % 16]);
          z[u + r * kButterflies] = Multiply(z[u + r * kButterflies], w);
        }
        SmallFft<kLastRadix, kButterflies>(z + u);
      }
    }
  }

  __device__ __forceinline__ static void Synchronize() {
    kTeam > 32 ? __syncthreads() : __syncwarp();
  }

  // The team must have read the last exchange. `first` and `step` count the spare elements too.
  __device__ __forceinline__ void Exchange(Complex32 (&z)[16], int first, int step) {
    const int t = threadIdx.x % kTeam;
    Complex32* own = elements + 17 * (threadIdx.x - t);
#pragma unroll
    for (int r = 0; r < 16; ++r) own[first + r * step] = z[r];
    Synchronize();
#pragma unroll
    for (int j = 0; j < 16; ++j) z[j] = own[t + t / 16 + j * (kTeam / 16 * 17)];
  }
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_BLOCK_FFT_CUH_
