#ifndef SPECTRAD_KERNELS_FORMULAS_TREND_H_
#define SPECTRAD_KERNELS_FORMULAS_TREND_H_

#include <cstdint>

#include "kernels/tensor/element.h"

namespace spectrad {

// The least-squares line through a segment, in a time that is 0 at its middle. It is in double
// precision, since a float cannot hold the mean of large counts to a fraction of their noise.
struct Trend {
  Complex<double> level = {};
  Complex<double> slope = {};

  SPECTRAD_HOST_DEVICE static double TimeOf(std::int64_t i, std::int64_t length) {
    return static_cast<double>(i) - static_cast<double>(length - 1) / 2;
  }

  // The sum of the squares of a segment's times, or 1 if that is 0.
  SPECTRAD_HOST_DEVICE static double SquaredTimes(std::int64_t length) {
    const auto n = static_cast<double>(length);
    return length > 1 ? n * (n * n - 1) / 12 : 1;
  }

  SPECTRAD_HOST_DEVICE Complex<double> WithoutLevel(Complex<double> z) const {
    return {z.re - level.re, z.im - level.im};
  }
  SPECTRAD_HOST_DEVICE Complex<double> WithoutLine(Complex<double> z, double time) const {
    return {z.re - level.re - slope.re * time, z.im - level.im - slope.im * time};
  }
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_TREND_H_
