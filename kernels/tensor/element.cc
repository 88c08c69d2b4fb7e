#include "kernels/tensor/element.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace spectrad {
namespace {

// Rounds once, straight from double: going through float would round twice.
std::uint16_t RoundTo16Bits(double x, int fraction_bits) {
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
  const int sign = std::signbit(x) ? 0x8000 : 0;
  if (std::isnan(x)) return sign | infinity | 1 << (fraction_bits - 1);
  const int bias = infinity >> (fraction_bits + 1);
  const int exponent = std::max(std::ilogb(x), 1 - bias);
  if (exponent > bias) return sign | infinity;
  // The leading bit of the significand, or a carry out of it, adds to the exponent's field.
  const int significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::fabs(x), fraction_bits - exponent)));
  return sign | (((exponent + bias - 1) << fraction_bits) + significand);
}

}  // namespace

Float16 RoundToFloat16(double x) { return {RoundTo16Bits(x, 10)}; }
Bfloat16 RoundToBfloat16(double x) { return {RoundTo16Bits(x, 7)}; }

}  // namespace spectrad
