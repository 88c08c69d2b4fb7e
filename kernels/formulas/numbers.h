// Converts between the elements of any Dtype and the numbers of a Map's chain, for host and device
// code. These are also the conversions of the `cast` step. N is float, double or std::int64_t.

#ifndef SPECTRAD_KERNELS_FORMULAS_NUMBERS_H_
#define SPECTRAD_KERNELS_FORMULAS_NUMBERS_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/tensor/element.h"

namespace spectrad {

struct Bool {
  std::uint8_t byte;
};

// As VisitDtype(), but it tells a bool from a byte.
template <typename Visitor>
SPECTRAD_HOST_DEVICE void VisitElement(Dtype dtype, const Visitor& visit) {
  if (dtype == Dtype::kBool) return visit(Bool{});
  VisitDtype(dtype, visit);
}

// Returns `visit(N{})` for a Map's arithmetic.
template <typename Visitor>
decltype(auto) VisitArithmetic(Dtype arithmetic, Visitor visit) {
  if (arithmetic == Dtype::kInt64) return visit(std::int64_t{});
  return arithmetic == Dtype::kFloat64 ? visit(double{}) : visit(float{});
}

// A float stops at an integer type's limits, and NaN becomes 0. An integer wraps around.
template <typename To, typename From>
SPECTRAD_HOST_DEVICE To CastNumber(From x) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr To kLowest = std::numeric_limits<To>::min(),
                 kHighest = std::numeric_limits<To>::max();
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(kLowest)) return kLowest;
    if (x >= static_cast<From>(kHighest)) return kHighest;
  }
  return static_cast<To>(x);
}

template <typename N, typename T>
SPECTRAD_HOST_DEVICE Complex<N> NumberOf(T element) {
  if constexpr (std::is_same_v<T, Bool>) {
    return {element.byte != 0 ? N{1} : N{0}, 0};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {CastNumber<N>(element), 0};
  } else if constexpr (kIsComplex<T>) {
    return {CastNumber<N>(ValueOf(element).re), CastNumber<N>(ValueOf(element).im)};
  } else {
    return {CastNumber<N>(ValueOf(element)), 0};
  }
}

// Whether a Map can write elements of type T: any but bfloat16 and the complex integers.
template <typename T>
inline constexpr bool kIsMapTarget = !std::is_same_v<T, Bfloat16>;
template <typename Part>
inline constexpr bool kIsMapTarget<Complex<Part>> = std::is_floating_point_v<Part>;

template <typename T, typename N>
SPECTRAD_HOST_DEVICE T ElementOf(Complex<N> z) {
  if constexpr (std::is_same_v<T, Bool>) {
    return {z.re != 0 || z.im != 0};
  } else if constexpr (std::is_same_v<T, Float16>) {
    return RoundToFloat16(static_cast<double>(z.re));
  } else if constexpr (kIsComplex<T>) {
    return {CastNumber<RealOf<T>>(z.re), CastNumber<RealOf<T>>(z.im)};
  } else {
    return CastNumber<T>(z.re);
  }
}

// For one element. A loop over many should call VisitElement() outside it.
template <typename N>
SPECTRAD_HOST_DEVICE Complex<N> LoadNumber(Dtype dtype, const void* elements, std::int64_t i) {
  Complex<N> z = {};
  VisitElement(dtype, [&]<typename T>(T) { z = NumberOf<N>(static_cast<const T*>(elements)[i]); });
  return z;
}

template <typename N>
SPECTRAD_HOST_DEVICE void StoreNumber(Dtype dtype, void* elements, std::int64_t i, Complex<N> z) {
  VisitElement(dtype, [&]<typename T>(T) {
    if constexpr (kIsMapTarget<T>) static_cast<T*>(elements)[i] = ElementOf<T>(z);
  });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_NUMBERS_H_
