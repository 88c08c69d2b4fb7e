// Numbers with about twice the digits of a double, for host and device code.

#ifndef SPECTRAD_KERNELS_FORMULAS_DOUBLE_DOUBLE_H_
#define SPECTRAD_KERNELS_FORMULAS_DOUBLE_DOUBLE_H_

#include <cmath>

#include "kernels/tensor/element.h"

namespace spectrad {

// The sum of its parts, of which `low` is within the rounding error of `high`.
struct DoubleDouble {
  double high = 0;
  double low = 0;
};

SPECTRAD_HOST_DEVICE DoubleDouble ExactSum(double a, double b) {
  const double sum = a + b, from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

SPECTRAD_HOST_DEVICE DoubleDouble ExactProduct(double a, double b) {
#ifdef __CUDA_ARCH__
  // The compiler never fuses this with a later sum.
  const double product = __dmul_rn(a, b);
#else
  const double product = a * b;
#endif
  return {product, std::fma(a, b, -product)};
}

// sum + a b.
SPECTRAD_HOST_DEVICE DoubleDouble AddProduct(DoubleDouble sum, DoubleDouble a, DoubleDouble b) {
  const DoubleDouble product = ExactProduct(a.high, b.high);
  const DoubleDouble most = ExactSum(sum.high, product.high);
  const double rest = most.low + sum.low + product.low + a.high * b.low + a.low * b.high;
  return ExactSum(most.high, rest);
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_DOUBLE_DOUBLE_H_
