// Discrete Fourier transforms of up to 16 points in a thread's registers. The compiler unrolls them
// fully, and works out every root of unity.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_BUTTERFLIES_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_BUTTERFLIES_CUH_

#include <array>
#include <numbers>
#include <numeric>

#include "kernels/cuda/block/stages.h"
#include "kernels/formulas/arithmetic.h"

namespace spectrad::cuda::block {

template <typename Real>
__device__ __forceinline__ Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}
template <typename Real>
__device__ __forceinline__ Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
  return {a.re - b.re, a.im - b.im};
}
template <typename Real>
__device__ __forceinline__ Complex<Real> operator*(Complex<Real> a, Real x) {
  return {a.re * x, a.im * x};
}

// a * x + sum
template <typename Real>
__device__ __forceinline__ Complex<Real> AddProduct(Complex<Real> a, Real x, Complex<Real> sum) {
  return {fma(a.re, x, sum.re), fma(a.im, x, sum.im)};
}

// a times a root of unity, or times its conjugate for an inverse transform.
template <bool kInverse, typename Real>
__device__ __forceinline__ Complex<Real> Rotate(Complex<Real> a, Complex<Real> root) {
  const Real im = kInverse ? -root.im : root.im;
  return {fma(a.re, root.re, -(a.im * im)), fma(a.im, root.re, a.re * im)};
}

// a times -i, or times i for an inverse transform.
template <bool kInverse, typename Real>
__device__ __forceinline__ Complex<Real> QuarterTurn(Complex<Real> a) {
  return kInverse ? Complex<Real>{-a.im, a.re} : Complex<Real>{a.im, -a.re};
}

// sin(pi k / n), by its series within a quarter turn of 0.
constexpr double SinPi(int k, int n) {
  k %= 2 * n;
  if (k >= n) return -SinPi(k - n, n);
  if (2 * k > n) return SinPi(n - k, n);
  const bool by_cosine = 4 * k > n;
  const double x = std::numbers::pi * (by_cosine ? n - 2 * k : 2 * k) / (2 * n);
  double sum = 1;
  for (int i = by_cosine ? 22 : 23; i > 1; i -= 2) sum = 1 - x * x / (i * (i - 1)) * sum;
  return by_cosine ? sum : x * sum;
}

// exp(-2 pi i k / kN) for each k below kN.
template <int kN, typename Real>
constexpr std::array<Complex<Real>, kN> RootsOfUnity() {
  std::array<Complex<Real>, kN> roots = {};
  for (int k = 0; k < kN; ++k) {
    roots[k] = {static_cast<Real>(SinPi(4 * k + kN, 2 * kN)), static_cast<Real>(-SinPi(2 * k, kN))};
  }
  return roots;
}

// The factor to split off a length first, or the length itself if it is prime.
constexpr int FirstFactor(int n) {
  if (n > 4 && n % 4 == 0) return 4;
  int factor = 2;
  while (n % factor != 0) ++factor;
  return factor;
}

template <int kN, bool kInverse, typename Real>
__device__ __forceinline__ void Dft(Complex<Real> (&v)[kN]);

// An odd prime: results k and kN - k share their sums.
template <int kN, bool kInverse, typename Real>
__device__ __forceinline__ void PrimeDft(Complex<Real> (&v)[kN]) {
  constexpr auto kRoots = RootsOfUnity<kN, Real>();
  constexpr int kHalf = kN / 2;
  const Complex<Real> first = v[0];
  Complex<Real> sums[kHalf], differences[kHalf];
#pragma unroll
  for (int j = 0; j < kHalf; ++j) {
    sums[j] = v[j + 1] + v[kN - 1 - j];
    differences[j] = v[j + 1] - v[kN - 1 - j];
    v[0] = v[0] + sums[j];
  }
#pragma unroll
  for (int k = 1; k <= kHalf; ++k) {
    Complex<Real> even = first, odd = differences[0] * -kRoots[k].im;
#pragma unroll
    for (int j = 0; j < kHalf; ++j) {
      even = AddProduct(sums[j], kRoots[(j + 1) * k % kN].re, even);
      if (j > 0) odd = AddProduct(differences[j], -kRoots[(j + 1) * k % kN].im, odd);
    }
    v[k] = even + QuarterTurn<kInverse>(odd);
    v[kN - k] = even - QuarterTurn<kInverse>(odd);
  }
}

// kA transforms of kB points, and then kB of kA. Coprime factors need no roots between the two.
template <int kA, int kB, bool kInverse, typename Real>
__device__ __forceinline__ void CompositeDft(Complex<Real> (&v)[kA * kB]) {
  constexpr int kN = kA * kB;
  constexpr bool kCoprime = std::gcd(kA, kB) == 1;
  constexpr auto kRoots = RootsOfUnity<kN, Real>();
  Complex<Real> parts[kA][kB];
#pragma unroll
  for (int a = 0; a < kA; ++a) {
#pragma unroll
    for (int b = 0; b < kB; ++b) parts[a][b] = v[((kCoprime ? a * kB : a) + b * kA) % kN];
    Dft<kB, kInverse>(parts[a]);
  }
#pragma unroll
  for (int b = 0; b < kB; ++b) {
    Complex<Real> column[kA];
#pragma unroll
    for (int a = 0; a < kA; ++a) {
      column[a] = parts[a][b];
      if (kCoprime || a * b == 0) continue;
      column[a] = 4 * a * b == kN ? QuarterTurn<kInverse>(column[a])
                                  : Rotate<kInverse>(column[a], kRoots[a * b]);
    }
    Dft<kA, kInverse>(column);
#pragma unroll
    for (int i = 0; i < kA; ++i) v[b + i * kB] = column[kCoprime ? (b + i * kB) % kA : i];
  }
}

template <int kN, bool kInverse, typename Real>
__device__ __forceinline__ void Dft(Complex<Real> (&v)[kN]) {
  if constexpr (kN == 2) {
    const Complex<Real> difference = v[0] - v[1];
    v[0] = v[0] + v[1];
    v[1] = difference;
  } else if constexpr (FirstFactor(kN) == kN) {
    PrimeDft<kN, kInverse>(v);
  } else {
    CompositeDft<FirstFactor(kN), kN / FirstFactor(kN), kInverse>(v);
  }
}

// Multiplies point r by the r-th power of a root. Each power is at most three products away from
// those of the table, which saves loads and keeps the error small.
template <int kN, bool kInverse, typename Real>
__device__ __forceinline__ void RotateByPowers(Complex<Real> (&v)[kN],
                                               const RootPowers<Real>& root) {
  Complex<Real> low[4] = {{}, root.of[0], root.of[1]};
  if (kN > 3) low[3] = Rotate<false>(root.of[0], root.of[1]);
#pragma unroll
  for (int high = 0; 4 * high < kN; ++high) {
    const Complex<Real> power =
        high == 3 ? Rotate<false>(root.of[2], root.of[3]) : root.of[high + 1];
#pragma unroll
    for (int i = high == 0 ? 1 : 0; i < 4 && 4 * high + i < kN; ++i) {
      v[4 * high + i] = Rotate<kInverse>(v[4 * high + i], high == 0 ? low[i]
                                                          : i == 0  ? power
                                                                    : Rotate<false>(power, low[i]));
    }
  }
}

// A bin of a real transform, from the same bin of the packed one and its mirror image there. It
// separates the spectra of the even and the odd samples, and joins them with a butterfly.
template <typename Real>
__device__ __forceinline__ Complex<Real> Untangled(Complex<Real> bin, Complex<Real> image,
                                                   Complex<Real> root) {
  const Real half = 0.5;
  image.im = -image.im;
  return AddProduct(QuarterTurn<false>(Rotate<false>(bin - image, root)), half,
                    (bin + image) * half);
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_BUTTERFLIES_CUH_
