// Keeps intermediate values within the range of their type, for host and device code.
//
// A transform's sums can be far larger than its scaled result, and a power is the square of its
// amplitude. So a run of numbers whose largest is very large or very small is first divided by
// 2^shift, and its result is multiplied by that at the end. Powers of two round nothing, and the
// shift depends on the run alone. For ordinary numbers it is 0.

#ifndef SPECTRAD_KERNELS_FORMULAS_EXPONENTS_H_
#define SPECTRAD_KERNELS_FORMULAS_EXPONENTS_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/tensor/element.h"

namespace spectrad {

// The exponent of the largest finite number.
template <typename Real>
inline constexpr int kMaxExponent = std::numeric_limits<Real>::max_exponent - 1;

// From -kMaxExponent for zero and subnormal numbers, to kMaxExponent + 1 for infinity and NaN.
SPECTRAD_HOST_DEVICE int ExponentOf(float x) {
  return static_cast<int>(BitCast<std::uint32_t>(x) >> 23 & 0xff) - kMaxExponent<float>;
}
SPECTRAD_HOST_DEVICE int ExponentOf(double x) {
  return static_cast<int>(BitCast<std::uint64_t>(x) >> 52 & 0x7ff) - kMaxExponent<double>;
}

// 2^exponent, which must be a normal number.
template <typename Real>
SPECTRAD_HOST_DEVICE Real PowerOfTwo(int exponent) {
  if constexpr (sizeof(Real) == 4) {
    return BitCast<float>(static_cast<std::uint32_t>(exponent + kMaxExponent<float>) << 23);
  } else {
    return BitCast<double>(static_cast<std::uint64_t>(exponent + kMaxExponent<double>) << 52);
  }
}

// Numbers from 2^-kOrdinaryExponent to 2^kOrdinaryExponent need no shift.
template <typename Real>
inline constexpr int kOrdinaryExponent = sizeof(Real) == 4 ? 28 : 256;

template <typename Real>
SPECTRAD_HOST_DEVICE bool IsOrdinary(int exponent) {
  return exponent >= -kOrdinaryExponent<Real> && exponent <= kOrdinaryExponent<Real>;
}

// The shift for a run whose largest number has this exponent. After it, the product of two sums of
// 2^32 such numbers neither overflows nor loses digits.
template <typename Real>
SPECTRAD_HOST_DEVICE int ShiftFor(int exponent) {
  const int ordinary = kOrdinaryExponent<Real>;
  if (exponent > kMaxExponent<Real>) return 0;
  return exponent - std::clamp(exponent, -ordinary, ordinary);
}

// Whether elements of type T can need a shift. Integers and float16 cannot.
template <typename T>
inline constexpr bool kHasWideRange = std::is_floating_point_v<T> || std::is_same_v<T, Bfloat16>;
template <typename Part>
inline constexpr bool kHasWideRange<Complex<Part>> = kHasWideRange<Part>;

// Multiplies by 2^exponent, even where that factor is beyond the range of Real.
template <typename Real>
class Gain {
 public:
  SPECTRAD_HOST_DEVICE explicit Gain(int exponent) {
    const int most = 2 * (kMaxExponent<Real> - 1);
    exponent = std::clamp(exponent, -most, most);
    first_ = PowerOfTwo<Real>(exponent / 2);
    second_ = PowerOfTwo<Real>(exponent - exponent / 2);
  }

  SPECTRAD_HOST_DEVICE Real operator()(Real x) const { return x * first_ * second_; }
  SPECTRAD_HOST_DEVICE Complex<Real> operator()(Complex<Real> z) const {
    return {(*this)(z.re), (*this)(z.im)};
  }

 private:
  Real first_;
  Real second_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_EXPONENTS_H_
