// The C++ type that stores each Dtype, and conversions between them, for host and device code.

#ifndef SPECTRAD_KERNELS_TENSOR_ELEMENT_H_
#define SPECTRAD_KERNELS_TENSOR_ELEMENT_H_

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/tensor/dtype.h"

#ifdef __CUDACC__
#define SPECTRAD_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define SPECTRAD_HOST_DEVICE inline
#endif

namespace spectrad {

struct Float16 {
  std::uint16_t bits;
};

struct Bfloat16 {
  std::uint16_t bits;
};

template <typename Part>
struct alignas(2 * sizeof(Part)) Complex {
  Part re;
  Part im;
};

template <typename T>
inline constexpr bool kIsComplex = false;
template <typename Part>
inline constexpr bool kIsComplex<Complex<Part>> = true;

template <typename To, typename From>
SPECTRAD_HOST_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Returns `visit(T{})`, where T stores `dtype`. A bool is stored as a std::uint8_t.
template <typename Visitor>
constexpr decltype(auto) VisitDtype(Dtype dtype, Visitor&& visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::kFloat16: return visit(Float16{});
    case Dtype::kBfloat16: return visit(Bfloat16{});
    case Dtype::kFloat32: return visit(float{});
    case Dtype::kFloat64: return visit(double{});
    case Dtype::kComplex64: return visit(Complex<float>{});
    case Dtype::kComplex128: return visit(Complex<double>{});
    case Dtype::kInt8: return visit(std::int8_t{});
    case Dtype::kBool:
    case Dtype::kUint8: return visit(std::uint8_t{});
    case Dtype::kInt16: return visit(std::int16_t{});
    case Dtype::kInt32: return visit(std::int32_t{});
    case Dtype::kInt64: return visit(std::int64_t{});
    case Dtype::kComplexInt8: return visit(Complex<std::int8_t>{});
    case Dtype::kComplexInt16: return visit(Complex<std::int16_t>{});
    case Dtype::kComplexUint8: break;
  }
  // clang-format on
  return visit(Complex<std::uint8_t>{});
}

// The real type of arithmetic on T, as RealFor() gives it for a Dtype.
template <typename T>
using RealOf =
    std::conditional_t<std::is_same_v<T, double> || std::is_same_v<T, Complex<double>> ||
                           std::is_same_v<T, std::int32_t> || std::is_same_v<T, std::int64_t>,
                       double, float>;

// An element's value, as a real or complex number of its arithmetic's precision.
template <typename T>
SPECTRAD_HOST_DEVICE auto ValueOf(T x) {
  if constexpr (std::is_same_v<T, Float16>) {
    const std::uint32_t sign = (x.bits & 0x8000U) << 16;
    const std::uint32_t rest = (x.bits & 0x7fffU) << 13;
    // The product corrects the exponent's bias, and normalises subnormal numbers.
    return x.bits % 0x8000 >= 0x7c00 ? BitCast<float>(sign | rest | 0x7f800000U)
                                     : BitCast<float>(sign | rest) * 0x1p112F;
  } else if constexpr (std::is_same_v<T, Bfloat16>) {
    return BitCast<float>(static_cast<std::uint32_t>(x.bits) << 16);
  } else if constexpr (std::is_same_v<T, Complex<std::uint8_t>>) {
    return Complex<float>{x.re - 127.5F, x.im - 127.5F};
  } else if constexpr (kIsComplex<T>) {
    return Complex<RealOf<T>>{static_cast<RealOf<T>>(x.re), static_cast<RealOf<T>>(x.im)};
  } else {
    return static_cast<RealOf<T>>(x);
  }
}

// `x` as a `To`, which is its own type, a real or complex type of its arithmetic, or for a
// single-precision float type the same in double precision.
template <typename To, typename From>
SPECTRAD_HOST_DEVICE To Convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To{ValueOf(x), 0};
  } else if constexpr (kIsComplex<To>) {
    return To{ValueOf(x).re, ValueOf(x).im};
  } else {
    return ValueOf(x);
  }
}

// Returns `visit(From{}, To{})` for a pair of types that Convert() takes.
template <typename Visitor>
decltype(auto) VisitConversion(Dtype from, Dtype to, Visitor&& visit) {
  return VisitDtype(from, [&]<typename From>(From) {
    if (to == from) return visit(From{}, From{});
    if constexpr (std::is_same_v<From, float>) {
      if (to == Dtype::kFloat64) return visit(From{}, double{});
    } else if constexpr (std::is_same_v<From, Complex<float>>) {
      if (to == Dtype::kComplex128) return visit(From{}, Complex<double>{});
    }
    if constexpr (!kIsComplex<From>) {
      if (!IsComplex(to)) return visit(From{}, RealOf<From>{});
    }
    return visit(From{}, Complex<RealOf<From>>{});
  });
}

// Rounds once, straight from double: going through float would round twice.
SPECTRAD_HOST_DEVICE std::uint16_t RoundTo16Bits(double x, int fraction_bits) {
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
  const auto bits = BitCast<std::uint64_t>(x);
  const int sign = bits >> 63 << 15;
  if (std::isnan(x)) return sign | infinity | 1 << (fraction_bits - 1);
  const int bias = infinity >> (fraction_bits + 1);
  int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  if (exponent > bias) return sign | infinity;
  if (exponent < 1 - bias) exponent = 1 - bias;
  // The leading bit of the significand, or a carry out of it, adds to the exponent's field.
  const int significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::fabs(x), fraction_bits - exponent)));
  return sign | (((exponent + bias - 1) << fraction_bits) + significand);
}

// Round to nearest, ties to even.
SPECTRAD_HOST_DEVICE Float16 RoundToFloat16(double x) { return {RoundTo16Bits(x, 10)}; }
SPECTRAD_HOST_DEVICE Bfloat16 RoundToBfloat16(double x) { return {RoundTo16Bits(x, 7)}; }

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TENSOR_ELEMENT_H_
