// Functions of complex numbers, with NumPy's branch cuts, for host and device code.

#ifndef SPECTRAD_KERNELS_FORMULAS_COMPLEX_FUNCTIONS_H_
#define SPECTRAD_KERNELS_FORMULAS_COMPLEX_FUNCTIONS_H_

#include <cmath>
#include <numbers>

#include "kernels/formulas/arithmetic.h"
#include "kernels/formulas/exponents.h"

namespace spectrad {

// A term may overflow where the product does not, so one that is not finite is tried again on
// smaller numbers.
template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> MultiplyInRange(Complex<Real> a, Complex<Real> b) {
  const Complex<Real> product = Multiply(a, b);
  if (IsFinite(product)) return product;
  constexpr int kShift = kMaxExponent<Real> / 2 + 6;
  const Gain<Real> down(-kShift), up(2 * kShift);
  const Complex<Real> small = Multiply(down(a), down(b));
  return IsFinite(small) ? up(small) : product;
}

// Goes by the ratio of the divisor's parts, whose squares could overflow or underflow.
template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Divide(Complex<Real> a, Complex<Real> b) {
  if (b.re == 0 && b.im == 0) return {a.re / std::fabs(b.re), a.im / std::fabs(b.re)};
  // Both times -j, so that the divisor's real part is its larger one.
  if (std::fabs(b.re) < std::fabs(b.im)) {
    a = {a.im, -a.re};
    b = {b.im, -b.re};
  }
  const Real ratio = b.im / b.re;
  // The sums below are up to twice their larger term.
  const bool large = std::fmax(std::fmax(std::fabs(a.re), std::fabs(a.im)), std::fabs(b.re)) >=
                     PowerOfTwo<Real>(kMaxExponent<Real>);
  if (large) {
    a = ProductOf(a, Real{0.5});
    b = ProductOf(b, Real{0.5});
  }
  const Real divisor = b.re + b.im * ratio;
  return {(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor};
}

// z / |z|, and 0 for 0.
template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> UnitOf(Complex<Real> z) {
  if (z.re == 0 && z.im == 0) return {0, 0};
  // Scaled first, so that the magnitude neither overflows nor loses digits.
  const Real larger = std::fmax(std::fabs(z.re), std::fabs(z.im));
  z = {z.re / larger, z.im / larger};
  const Real magnitude = std::sqrt(PowerOf(z));
  return {z.re / magnitude, z.im / magnitude};
}

// 2^exponent or its inverse: whichever takes z away from the nearer end of its type's range. It is
// 1 for ordinary numbers.
template <typename Real>
SPECTRAD_HOST_DEVICE Real ScaleFor(Complex<Real> z, int exponent) {
  const int own = ExponentOf(std::fmax(std::fabs(z.re), std::fabs(z.im)));
  const int edge = kMaxExponent<Real> - 4;
  return PowerOfTwo<Real>(own > edge ? -exponent : own < -edge ? exponent : 0);
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> RootOf(Complex<Real> z) {
  if (z.re == 0 && z.im == 0) return {0, z.im};
  if (std::isinf(z.im)) return {std::fabs(z.im), z.im};
  const Real scale = ScaleFor(z, 28);
  const Complex<Real> scaled = ProductOf(z, scale * scale);
  const Real larger =
      std::sqrt((std::fabs(scaled.re) + std::hypot(scaled.re, scaled.im)) / 2) / scale;
  const Real smaller = std::fabs(z.im) / (2 * larger);
  return {z.re < 0 ? smaller : larger, std::copysign(z.re < 0 ? larger : smaller, z.im)};
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> ExpOf(Complex<Real> z) {
  const Real magnitude = std::exp(z.re);
  if (z.im == 0) return {magnitude, z.im};
  const Complex<Real> unit = {std::cos(z.im), std::sin(z.im)};
  if (!std::isinf(magnitude)) return ProductOf(unit, magnitude);
  const Real root = std::exp(z.re / 2);
  return ProductOf(ProductOf(unit, root), root);
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> LogOf(Complex<Real> z) {
  const Real angle = std::atan2(z.im, z.re);
  // Near the unit circle, the logarithm is far smaller than the magnitude's rounding error.
  const double x = std::fmax(std::fabs(z.re), std::fabs(z.im));
  const double y = std::fmin(std::fabs(z.re), std::fabs(z.im));
  if (x > 0.5 && x < 2 && IsFinite(z)) {
    return {std::log1p(static_cast<Real>((x - 1) * (x + 1) + y * y)) / 2, angle};
  }
  const Real scale = ScaleFor(z, 56);
  return {std::log(std::hypot(z.re * scale, z.im * scale)) - std::log(scale), angle};
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Log10Of(Complex<Real> z) {
  return ProductOf(LogOf(z), static_cast<Real>(std::numbers::log10e));
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> SinOf(Complex<Real> z) {
  return {z.re == 0 ? z.re : std::sin(z.re) * std::cosh(z.im), std::cos(z.re) * std::sinh(z.im)};
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> CosOf(Complex<Real> z) {
  return {std::cos(z.re) * std::cosh(z.im), z.re == 0 ? 0 : -std::sin(z.re) * std::sinh(z.im)};
}

// Small whole powers are products, which round less than a logarithm would.
template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Raise(Complex<Real> z, Complex<Real> power) {
  const Complex<Real> one = {1, 0};
  if (power.im == 0 && std::fabs(power.re) < 100 && power.re == std::floor(power.re)) {
    if (power.re == 0) return one;
    if (power.re < 0) z = Divide(one, z);
    int bits = static_cast<int>(std::fabs(power.re));
    for (; bits % 2 == 0; bits /= 2) z = MultiplyInRange(z, z);
    Complex<Real> result = z;
    while ((bits /= 2) > 0) {
      z = MultiplyInRange(z, z);
      if (bits % 2 == 1) result = MultiplyInRange(result, z);
    }
    return result;
  }
  if (z.re == 0 && z.im == 0 && power.re > 0) return {0, 0};
  return ExpOf(Multiply(LogOf(z), power));
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_COMPLEX_FUNCTIONS_H_
