// The order of a selection, as unsigned integers that host and device compute alike.
//
// RankKey(a) > RankKey(b) exactly when a ranks above b: NaN of either sign above every number, -0
// equal to +0, and complex elements by magnitude, where one with a NaN part counts as NaN.

#ifndef SPECTRAD_KERNELS_TENSOR_RANK_KEY_H_
#define SPECTRAD_KERNELS_TENSOR_RANK_KEY_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/tensor/element.h"

namespace spectrad {

// For the bits of a float whose positive infinity is `infinity`.
template <typename Key>
SPECTRAD_HOST_DEVICE Key FloatRankKey(Key bits, Key infinity) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  const Key magnitude = bits & static_cast<Key>(kSign - 1);
  const Key key = bits & kSign ? kSign - magnitude : kSign + magnitude;
  return magnitude > infinity ? static_cast<Key>(~Key{0}) : key;
}

SPECTRAD_HOST_DEVICE std::uint16_t RankKey(Float16 x) {
  return FloatRankKey<std::uint16_t>(x.bits, 0x7c00);
}
SPECTRAD_HOST_DEVICE std::uint16_t RankKey(Bfloat16 x) {
  return FloatRankKey<std::uint16_t>(x.bits, 0x7f80);
}
SPECTRAD_HOST_DEVICE std::uint32_t RankKey(float x) {
  return FloatRankKey<std::uint32_t>(BitCast<std::uint32_t>(x), 0x7f800000);
}
SPECTRAD_HOST_DEVICE std::uint64_t RankKey(double x) {
  return FloatRankKey<std::uint64_t>(BitCast<std::uint64_t>(x), 0x7ff0000000000000);
}

template <typename T>
  requires std::is_integral_v<T>
SPECTRAD_HOST_DEVICE std::make_unsigned_t<T> RankKey(T x) {
  using Key = std::make_unsigned_t<T>;
  constexpr Key kSign = std::is_signed_v<T> ? Key{1} << (8 * sizeof(Key) - 1) : 0;
  return static_cast<Key>(x) ^ kSign;
}

template <typename Part>
  requires std::is_integral_v<Part>
SPECTRAD_HOST_DEVICE std::uint32_t RankKey(Complex<Part> z) {
  // Offset binary is doubled, to make it whole.
  const int re = std::is_signed_v<Part> ? z.re : 2 * z.re - 255;
  const int im = std::is_signed_v<Part> ? z.im : 2 * z.im - 255;
  return static_cast<std::uint32_t>(re * re) + static_cast<std::uint32_t>(im * im);
}

// In double precision the squares are exact and cannot overflow, so only the sum is rounded.
SPECTRAD_HOST_DEVICE std::uint64_t RankKey(Complex<float> z) {
  const double re = z.re;
  const double im = z.im;
  return RankKey(re * re + im * im);
}

// The magnitude as a float with a 12-bit exponent, so that it neither overflows nor underflows.
SPECTRAD_HOST_DEVICE std::uint64_t RankKey(Complex<double> z) {
  constexpr std::uint64_t kInfinity = 0x7ff0000000000000;
  const std::uint64_t re = BitCast<std::uint64_t>(z.re) << 1 >> 1;
  const std::uint64_t im = BitCast<std::uint64_t>(z.im) << 1 >> 1;
  const std::uint64_t larger = re > im ? re : im;
  if (larger == 0) return 0;
  if (larger >= kInfinity) return ~std::uint64_t{0} - (larger == kInfinity);
  // Bring the larger part to where its square is a normal number.
  const int exponent = static_cast<int>(larger >> 52) - 1023;
  const int shift = exponent > 400 ? -600 : exponent < -400 ? 600 : 0;
  const auto scale = BitCast<double>(static_cast<std::uint64_t>(1023 + shift) << 52);
  const double a = BitCast<double>(larger) * scale;
  const double b = BitCast<double>(re > im ? im : re) * scale;
  const double magnitude = std::sqrt(std::fma(a, a, b * b));
  return BitCast<std::uint64_t>(magnitude) + (static_cast<std::uint64_t>(600 - shift) << 52);
}

template <typename T>
using RankKeyOf = decltype(RankKey(T{}));

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TENSOR_RANK_KEY_H_
