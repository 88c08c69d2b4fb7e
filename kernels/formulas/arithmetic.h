// Sums, products and extremes of real and complex numbers, for host and device code.

#ifndef SPECTRAD_KERNELS_FORMULAS_ARITHMETIC_H_
#define SPECTRAD_KERNELS_FORMULAS_ARITHMETIC_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/graph/options.h"
#include "kernels/tensor/element.h"

namespace spectrad {

template <typename Real>
SPECTRAD_HOST_DEVICE Real PowerOf(Complex<Real> z) {
  return z.re * z.re + z.im * z.im;
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Multiply(Complex<Real> a, Complex<Real> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Conjugate(Complex<Real> z) {
  return {z.re, -z.im};
}

// Arithmetic on real and complex numbers alike. Of a real and a complex factor, the complex one
// comes first.

template <typename A, typename B>
SPECTRAD_HOST_DEVICE A ProductOf(A a, B b) {
  if constexpr (kIsComplex<B>) {
    return Multiply(a, b);
  } else if constexpr (kIsComplex<A>) {
    return {a.re * b, a.im * b};
  } else {
    return a * b;
  }
}

template <typename T>
SPECTRAD_HOST_DEVICE T SumOf(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.re + b.re, a.im + b.im};
  } else {
    return a + b;
  }
}

template <typename T>
SPECTRAD_HOST_DEVICE bool IsFinite(T x) {
  if constexpr (kIsComplex<T>) {
    return IsFinite(x.re) && IsFinite(x.im);
  } else {
    return std::isfinite(x);
  }
}

// a + b c. A GPU rounds once. Not every CPU has that instruction, so a CPU rounds twice.
template <typename A, typename B>
SPECTRAD_HOST_DEVICE A WithProduct(A a, A b, B c) {
  if constexpr (kIsComplex<B>) {
    return {WithProduct(WithProduct(a.re, b.re, c.re), -b.im, c.im),
            WithProduct(WithProduct(a.im, b.re, c.im), b.im, c.re)};
  } else if constexpr (kIsComplex<A>) {
    return {WithProduct(a.re, b.re, c), WithProduct(a.im, b.im, c)};
  } else {
#ifdef __CUDA_ARCH__
    return std::fma(b, c, a);
#else
    return a + b * c;
#endif
  }
}

// One more element for a sum, a maximum or a minimum. A NaN stays, and +0 is above -0, so the order
// of the elements changes no maximum or minimum.
template <typename Real>
SPECTRAD_HOST_DEVICE Real FoldIn(FoldKind kind, Real folded, Real x) {
  if (kind == FoldKind::kSum) return folded + x;
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  const Bits a = BitCast<Bits>(folded), b = BitCast<Bits>(x);
  const bool max = kind == FoldKind::kMax;
  // Equal numbers differ at most in the sign of zero.
  const Real joined = BitCast<Real>(max ? a & b : a | b);
  const Real other = (max ? x > folded : x < folded) || std::isnan(x) ? x : folded;
  return x == folded ? joined : other;
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_ARITHMETIC_H_
