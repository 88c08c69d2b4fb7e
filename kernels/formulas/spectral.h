// The arithmetic of windows, segments and peaks, for host and device code.

#ifndef SPECTRAD_KERNELS_FORMULAS_SPECTRAL_H_
#define SPECTRAD_KERNELS_FORMULAS_SPECTRAL_H_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/formulas/elementwise.h"
#include "kernels/formulas/exponents.h"
#include "kernels/formulas/trend.h"

namespace spectrad {

// Weight i of the window of one row, before its scaling. `taps` is that row's, if there are any.
SPECTRAD_HOST_DEVICE double WeightOf(const Window& window, const void* taps, std::int64_t i) {
  if (window.taps >= 0) {
    return window.taps_dtype == Dtype::kFloat32 ? static_cast<const float*>(taps)[i]
                                                : static_cast<const double*>(taps)[i];
  }
  if (window.shape == WindowShape::kBoxcar || window.length == 1) return 1;
  const double c1 =
      std::cos(2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(window.length));
  const double c2 = 2 * c1 * c1 - 1, c3 = 2 * c1 * c2 - c1, c4 = 2 * c2 * c2 - 1;
  switch (window.shape) {
    case WindowShape::kHann:
      return 0.5 - 0.5 * c1;
    case WindowShape::kHamming:
      return 0.54 - 0.46 * c1;
    case WindowShape::kBlackman:
      return 0.42 - 0.5 * c1 + 0.08 * c2;
    case WindowShape::kBlackmanHarris:
      return 0.35875 - 0.48829 * c1 + 0.14128 * c2 - 0.01168 * c3;
    default:
      return 0.21557895 - 0.41663158 * c1 + 0.277263158 * c2 - 0.083578947 * c3 + 0.006947368 * c4;
  }
}

// What a weight adds to the sum that the scaling needs.
SPECTRAD_HOST_DEVICE double ScalingTerm(const Window& window, double weight) {
  return window.scaling == Scaling::kDensity ? weight * weight : weight;
}

// What remains to be done to weights that were divided by 2^taps_exponent to bring them below 2.
struct WindowScale {
  // `sum` is that of their ScalingTerm().
  SPECTRAD_HOST_DEVICE WindowScale(const Window& window, double sample_rate, int taps_exponent,
                                   double sum) {
    double root = 1;
    if (window.scaling == Scaling::kDensity) {
      root = 1 / (std::sqrt(sample_rate) * std::sqrt(sum));
    } else if (window.scaling == Scaling::kSpectrum) {
      root = 1 / std::fabs(sum);
    }
    exponent = std::isfinite(root) ? ExponentOf(root) + 4 : 0;
    factor = Gain<double>(-exponent)(root);
    if (window.scaling == Scaling::kNone) exponent += taps_exponent;
  }

  // For each weight, and the exponent that they then share.
  double factor;
  int exponent;
};

// Reads a segment's samples in double precision. Those that are doubles already have no wider type
// to be summed in. They are divided by 2^shift instead.
template <typename T>
struct Samples {
  static constexpr bool kAreDoubles = std::is_same_v<RealOf<T>, double> && kHasWideRange<T>;

  SPECTRAD_HOST_DEVICE Complex<double> operator[](std::int64_t i) const {
    const auto z = Convert<Complex<RealOf<T>>>(first[i]);
    if constexpr (kAreDoubles) {
      const double factor = PowerOfTwo<double>(-shift);
      return {z.re * factor, z.im * factor};
    } else {
      return {z.re, z.im};
    }
  }

  const T* first;
  int shift = 0;
};

// The exponent of the factor on the power of a bin, where the segment's amplitudes lack a factor of
// 2^exponent. It doubles a bin that also stands for its negative frequency.
SPECTRAD_HOST_DEVICE int PowerExponent(const Segmenting& segments, int exponent, std::int64_t bin) {
  const bool doubled = segments.doubles_power && bin != 0 && 2 * bin != segments.plan.lengths[2];
  return 2 * exponent - segments.headroom + doubled;
}

// Whether a plateau of at least `height` starts at i, which is not at either end of the run.
template <typename Real>
SPECTRAD_HOST_DEVICE bool Rises(const MarkPeaks& mark, double height, const Real* run,
                                std::int64_t i) {
  return i > 0 && i + 1 < mark.n && run[i - 1] < run[i] && run[i] >= height;
}

// The kept peaks of a run, one to a cell of `distance` elements, with -1 in an empty cell.
struct PeakCells {
  static constexpr std::int64_t CountFor(const PickPeaks& pick) {
    return pick.distance > 2 ? pick.n / pick.distance + 3 : 0;
  }

  SPECTRAD_HOST_DEVICE bool Crowds(std::int64_t index) const {
    bool near = false;
    for (int i = 0; i < 3 && distance > 2; ++i) {
      const std::int64_t kept = cells[index / distance + i];
      near |= kept >= 0 && kept - index < distance && index - kept < distance;
    }
    return near;
  }

  SPECTRAD_HOST_DEVICE void Keep(std::int64_t index) const {
    if (distance > 2) cells[index / distance + 1] = static_cast<std::int32_t>(index);
  }

  std::int32_t* cells;
  std::int64_t distance;
};

// The results of one run of PickPeaks.
template <typename Real>
struct PeakResults {
  SPECTRAD_HOST_DEVICE PeakResults(const PickPeaks& pick, std::int64_t run, void* all_values,
                                   void* all_indices, void* all_positions)
      : values(static_cast<Real*>(all_values) + run * pick.k),
        indices(static_cast<std::int64_t*>(all_indices) + run * pick.k),
        positions(static_cast<double*>(all_positions) + run * pick.k) {}

  SPECTRAD_HOST_DEVICE void Set(std::int64_t place, const Real* run, std::int64_t index) const {
    const double top = run[index], before = run[index - 1], after = run[index + 1];
    // The vertex is the same on any scale, so use one on which the differences fit.
    const double scale = std::isfinite((top - before) + (top - after)) ? 1 : 0.125;
    const double rise = top * scale - before * scale, fall = top * scale - after * scale;
    const double vertex = (rise - fall) / (rise + fall) / 2;
    values[place] = run[index];
    indices[place] = index;
    positions[place] = static_cast<double>(index) + (std::isfinite(vertex) ? vertex : 0);
  }

  SPECTRAD_HOST_DEVICE void Clear(std::int64_t place) const {
    values[place] = NAN;
    indices[place] = -1;
    positions[place] = NAN;
  }

  Real* values;
  std::int64_t* indices;
  double* positions;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_SPECTRAL_H_
