// The arithmetic of windows, segments and peaks, for host and device code.

#ifndef SPECTRAD_KERNELS_PROGRAM_SPECTRAL_FORMULAS_H_
#define SPECTRAD_KERNELS_PROGRAM_SPECTRAL_FORMULAS_H_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/program/elementwise.h"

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

// The factor on each weight.
SPECTRAD_HOST_DEVICE double RootOfScaling(const Window& window, double sum) {
  if (window.scaling == Scaling::kNone) return 1;
  return 1 / (window.scaling == Scaling::kDensity ? std::sqrt(window.sample_rate) * std::sqrt(sum)
                                                  : std::fabs(sum));
}

// The least-squares line through a segment, in a time that is 0 at its middle.
template <typename Real>
struct Trend {
  Complex<Real> level = {};
  Complex<Real> slope = {};

  SPECTRAD_HOST_DEVICE static Real TimeOf(std::int64_t i, std::int64_t length) {
    return static_cast<Real>(i) - static_cast<Real>(length - 1) / 2;
  }

  // From the sums of the samples, and of the samples times their times.
  template <typename Sum>
  SPECTRAD_HOST_DEVICE static Trend Fit(const Segments& segments, Complex<Sum> sum,
                                        Complex<Sum> moment) {
    Trend trend;
    const auto n = static_cast<Sum>(segments.length);
    if (segments.detrend != Detrend::kNone) {
      trend.level = {static_cast<Real>(sum.re / n), static_cast<Real>(sum.im / n)};
    }
    if (segments.detrend == Detrend::kLinear && segments.length > 1) {
      const Sum squares = n * (n * n - 1) / 12;
      trend.slope = {static_cast<Real>(moment.re / squares),
                     static_cast<Real>(moment.im / squares)};
    }
    return trend;
  }

  SPECTRAD_HOST_DEVICE Complex<Real> Weigh(Complex<Real> sample, Real time, Real weight) const {
    return {(sample.re - level.re - slope.re * time) * weight,
            (sample.im - level.im - slope.im * time) * weight};
  }
};

// 2 for a bin that also stands for its negative frequency, else 1.
template <typename Real>
SPECTRAD_HOST_DEVICE Real SidesOf(const Segments& segments, std::int64_t bin) {
  return segments.doubles && bin != 0 && 2 * bin != segments.plan.lengths[2] ? 2 : 1;
}

// Whether a plateau that is high enough rises at i, short of the ends.
template <typename Real>
SPECTRAD_HOST_DEVICE bool Rises(const MarkPeaks& mark, const Real* run, std::int64_t i) {
  return i > 0 && i + 1 < mark.n && run[i - 1] < run[i] && run[i] >= mark.height;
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
    const double rise = static_cast<double>(run[index]) - run[index - 1];
    const double fall = static_cast<double>(run[index]) - run[index + 1];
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

#endif  // SPECTRAD_KERNELS_PROGRAM_SPECTRAL_FORMULAS_H_
