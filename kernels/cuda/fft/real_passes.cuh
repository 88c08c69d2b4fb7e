// The passes of real_kernels.h, each as what it does for one element written.
//
// A *line* runs along the real axis. A bin is paired with the one at minus its frequency along
// every axis, so one batched complex transform covers up to three axes. Twiddle factors are
// computed, not looked up: memory is the limit here.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_REAL_PASSES_CUH_
#define SPECTRAD_KERNELS_CUDA_FFT_REAL_PASSES_CUH_

#include <cstdint>

#include "kernels/cuda/complex.cuh"
#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

template <typename Real>
struct Lines {
  const Complex<Real>* source;
  Complex<Real>* target;
  std::uint64_t n0, n1, n;
  Real scale;
  // -1 where the bins are those of the opposite sign to the complex transform's.
  Real conjugate;

  __device__ std::uint64_t Mirror(std::uint64_t line) const {
    if (n0 * n1 == 1) return line;
    const std::uint64_t i1 = line % n1, i0 = line / n1 % n0;
    return line - (i0 * n1 + i1) + (i0 == 0 ? 0 : n0 - i0) * n1 + (i1 == 0 ? 0 : n1 - i1);
  }

  __device__ Complex<Real> Twiddle(std::uint64_t k) const {
    return Turn(static_cast<Real>(k) / static_cast<Real>(n / 2));
  }
};

// For transforms of `key`. Whoever uses it sets the source and the target.
template <typename Real>
__host__ __device__ Lines<Real> LinesOf(const PlanKey& key, double scale) {
  const bool opposite = key.inverse == (key.domain == PlanKey::Domain::kRealInput);
  return {nullptr,
          nullptr,
          static_cast<std::uint64_t>(key.lengths[0]),
          static_cast<std::uint64_t>(key.lengths[1]),
          static_cast<std::uint64_t>(key.lengths[2]),
          static_cast<Real>(scale),
          opposite ? Real{-1} : Real{1}};
}

template <typename Real>
struct SpectrumToBins : Lines<Real> {
  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t half = this->n / 2, line = i / (half + 1), k = i - line * (half + 1);
    const std::uint64_t mirror = this->Mirror(line);
    Complex<Real> bin;
    if (this->n % 2 == 1) {
      bin = this->source[line * this->n + k];
    } else {
      // Separates the spectra of the even and the odd samples, and joins them with a butterfly.
      const std::uint64_t at = k == half ? 0 : k;
      const Complex<Real> a = this->source[line * half + at];
      const Complex<Real> b = this->source[mirror * half + (at == 0 ? 0 : half - at)];
      constexpr Real kHalf = 0.5;
      const Complex<Real> even = {kHalf * a.re + kHalf * b.re, kHalf * a.im - kHalf * b.im};
      const Complex<Real> odd = {kHalf * a.im + kHalf * b.im, kHalf * b.re - kHalf * a.re};
      const Complex<Real> w = this->Twiddle(k);
      bin = {even.re + (w.re * odd.re + w.im * odd.im), even.im + (w.re * odd.im - w.im * odd.re)};
    }
    const bool real = line == mirror && (k == 0 || 2 * k == this->n);
    this->target[i] = {bin.re * this->scale, real ? 0 : bin.im * (this->scale * this->conjugate)};
  }
};

template <typename Real>
struct BinsToSpectrum : Lines<Real> {
  __device__ Complex<Real> Load(std::uint64_t line, std::uint64_t k) const {
    const Complex<Real> bin = this->source[line * (this->n / 2 + 1) + k];
    return {bin.re * this->scale, bin.im * (this->scale * this->conjugate)};
  }

  // At DC and Nyquist a bin's mirror is in the input too: keeps what a real signal can have.
  __device__ Complex<Real> Bin(std::uint64_t line, std::uint64_t mirror, std::uint64_t k) const {
    const Complex<Real> a = Load(line, k);
    if (k != 0 && 2 * k != this->n) return a;
    if (line == mirror) return {a.re, 0};
    const Complex<Real> b = Load(mirror, k);
    return {(a.re + b.re) / 2, (a.im - b.im) / 2};
  }

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t n = this->n, length = n % 2 == 1 ? n : n / 2;
    const std::uint64_t line = i / length, k = i - line * length, mirror = this->Mirror(line);
    if (n % 2 == 1) {
      const Complex<Real> bin = 2 * k < n ? Bin(line, mirror, k) : Bin(mirror, line, n - k);
      this->target[i] = {bin.re, 2 * k < n ? bin.im : -bin.im};
      return;
    }
    const Complex<Real> a = Bin(line, mirror, k), b = Bin(mirror, line, length - k);
    const Complex<Real> d = {a.re - b.re, a.im + b.im}, w = this->Twiddle(k);
    this->target[i] = {(a.re + b.re) - (w.re * d.im + w.im * d.re),
                       (a.im - b.im) + (w.re * d.re - w.im * d.im)};
  }
};

template <typename Real>
struct Widen : Lines<Real> {
  __device__ void operator()(std::uint64_t i) const {
    this->target[i] = {reinterpret_cast<const Real*>(this->source)[i], 0};
  }
};

template <typename Real>
struct RealParts : Lines<Real> {
  __device__ void operator()(std::uint64_t i) const {
    reinterpret_cast<Real*>(this->target)[i] = this->source[i].re;
  }
};

template <typename Real>
struct Scale : Lines<Real> {
  __device__ void operator()(std::uint64_t i) const {
    const Complex<Real> z = this->source[i];
    this->target[i] = {z.re * this->scale, z.im * this->scale};
  }
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_REAL_PASSES_CUH_
