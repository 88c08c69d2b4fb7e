// Framing reads a segment's samples once for their trend, and again from the cache to write them.
// Each sum of a fold has its own thread and is kept in double precision between tiles, so where a
// tile ends changes no bit.

#include "kernels/cuda/segments/passes.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sweep.cuh"
#include "kernels/formulas/spectral.h"

namespace spectrad::cuda {
namespace {

// Takes one total for the scaling, and one before it if there are taps. Without taps, the rows that
// have the first row's sample rate share its window.
template <typename Real>
__global__ void __launch_bounds__(1024)
    WriteWindow(Sweep sweep, const Window window, const std::byte* all_taps,
                std::int64_t taps_bytes, const double* rates, Real* target, WindowRef* refs) {
  const double rate = rates[sweep.run()];
  if (sweep.run() > 0 && window.taps < 0 && rate == rates[0]) {
    if (sweep.leads()) refs[sweep.run()] = {};
    return;
  }
  const std::byte* taps = all_taps + sweep.run() * taps_bytes;
  Real* weights = target + sweep.run() * window.length;
  int largest = 0;
  if (window.taps >= 0 && !sweep.Largest(window.length, largest, [&](std::int64_t i) {
        return ExponentOf(WeightOf(window, taps, i));
      })) {
    return;
  }
  const Gain<double> below_two(-largest);
  const auto write = [&](std::int64_t i) {
    weights[i] = below_two(WeightOf(window, taps, i));
    return ScalingTerm(window, weights[i]);
  };
  double sum = 0;
  if (!sweep.Sum(window.length, sum, write)) return;
  const WindowScale scale(window, rate, largest, sum);
  sweep.ForEach(window.length, [&](std::int64_t i) { weights[i] *= scale.factor; });
  if (sweep.leads()) refs[sweep.run()] = {static_cast<std::int32_t>(sweep.run()), scale.exponent};
}

template <typename Real>
__device__ int LargerExponent(Complex<Real> z) {
  return max(ExponentOf(z.re), ExponentOf(z.im));
}

// How many totals FitTrend() takes.
template <typename T>
int TrendTotals(const Segments& segments) {
  if (segments.detrend == Detrend::kNone) return 0;
  return (Samples<T>::kAreDoubles ? 2 : 1) + (segments.detrend == Detrend::kLinear ? 1 : 0);
}

template <typename T>
__device__ bool FitTrend(Sweep& sweep, const Segmenting& segments, Samples<T>& samples,
                         Trend& trend) {
  if (segments.detrend == Detrend::kNone) return true;
  const std::int64_t length = segments.length;
  if constexpr (Samples<T>::kAreDoubles) {
    int largest = 0;
    if (!sweep.Largest(length, largest,
                       [&](std::int64_t i) { return LargerExponent(samples[i]); })) {
      return false;
    }
    samples.shift = ShiftFor<double>(largest);
  }
  // Sets `quotient` to a sum over `divisor`, and leaves the imaginary part alone if T has none.
  const auto divide_sum = [&](Complex<double>& quotient, double divisor, auto term) {
    if constexpr (kIsComplex<T>) {
      if (!sweep.Sum(length, quotient, term)) return false;
      quotient.im /= divisor;
    } else {
      if (!sweep.Sum(length, quotient.re, [&](std::int64_t i) { return term(i).re; })) return false;
    }
    quotient.re /= divisor;
    return true;
  };
  if (!divide_sum(trend.level, length, [&](std::int64_t i) { return samples[i]; })) return false;
  if (segments.detrend != Detrend::kLinear) return true;
  return divide_sum(trend.slope, Trend::SquaredTimes(length), [&](std::int64_t i) {
    return ProductOf(trend.WithoutLevel(samples[i]), Trend::TimeOf(i, length));
  });
}

// After the trend's totals, it takes one more if T has a wide range.
template <typename T>
__global__ void __launch_bounds__(1024)
    WriteFrames(Sweep sweep, const Segmenting segments, const SegmentTile tile,
                const T* __restrict__ source, const RealOf<T>* __restrict__ windows,
                const WindowRef* refs, RealOf<T>* __restrict__ frames) {
  using Real = RealOf<T>;
  const std::uint64_t number = tile.first + sweep.run(), signal = number / segments.count;
  const std::int64_t length = segments.length, points = segments.plan.lengths[2];
  const std::int64_t row = refs[signal / segments.signals].row;
  const Real* window = windows + row * length;
  Samples<T> samples = {source + signal * segments.n +
                        (number - signal * segments.count) * segments.hop};
  Trend trend;
  if (!FitTrend(sweep, segments, samples, trend)) return;

  const bool complex = segments.plan.domain == PlanKey::Domain::kComplex;
  Real* frame = frames + sweep.run() * points * (complex ? 2 : 1);
  const auto write = [&](std::int64_t i) {
    Complex<Real> z = {};
    if (i < length) {
      const Complex<double> rest = segments.detrend == Detrend::kLinear
                                       ? trend.WithoutLine(samples[i], Trend::TimeOf(i, length))
                                       : trend.WithoutLevel(samples[i]);
      z.re = rest.re * window[i];
      if constexpr (kIsComplex<T>) z.im = rest.im * window[i];
    }
    if (complex) {
      reinterpret_cast<Complex<Real>*>(frame)[i] = z;
    } else {
      frame[i] = z.re;
    }
    return LargerExponent(z);
  };
  int shift = 0;
  if constexpr (kHasWideRange<T>) {
    int largest = 0;
    if (!sweep.Largest(points, largest, write)) return;
    shift = ShiftFor<Real>(largest);
  } else {
    sweep.ForEach(points, write);
  }
  if (shift != 0) {
    sweep.ForEach(length, [&](std::int64_t i) {
      frame[complex ? 2 * i : i] *= PowerOfTwo<Real>(-shift);
      if (complex) frame[2 * i + 1] *= PowerOfTwo<Real>(-shift);
    });
  }
  if (sweep.leads()) tile.exponents[sweep.run()] = refs[row].exponent + samples.shift + shift;
}

template <typename Real>
struct Results {
  Segmenting segments;
  SegmentTile tile;
  std::uint64_t bins;
  const Complex<Real>* spectra;
  std::byte* target;

  template <typename To>
  __device__ To PowerAt(std::uint64_t line, std::uint64_t bin) const {
    const Gain<To> gain(PowerExponent(segments, tile.exponents[line], bin));
    return gain(PowerOf(spectra[line * bins + bin]));
  }

  __device__ void operator()(std::uint64_t i) const {
    std::uint64_t line = i / bins;
    const std::uint64_t bin = i - line * bins;
    if (segments.result == Segments::Result::kSpectrum) {
      reinterpret_cast<Complex<Real>*>(target)[tile.first * bins + i] =
          Gain<Real>(tile.exponents[line])(spectra[i]);
      return;
    }
    if (segments.result == Segments::Result::kPower) {
      reinterpret_cast<Real*>(target)[tile.first * bins + i] = PowerAt<Real>(line, bin);
      return;
    }
    // A thread folds all the tile's segments of one partial. Each signal has its first few lines
    // here.
    const std::uint64_t partials = segments.partials, first_signal = tile.first / segments.count;
    const std::uint64_t signal =
        first_signal + line / std::min<std::uint64_t>(partials, tile.count);
    const std::uint64_t start = std::max<std::uint64_t>(tile.first, signal * segments.count);
    const std::uint64_t number = start + line % std::min<std::uint64_t>(partials, tile.count);
    const std::uint64_t segment = number - signal * segments.count;
    line = number - tile.first;
    if (line >= tile.count || segment >= segments.count) return;
    double& stored =
        reinterpret_cast<double*>(target)[(signal * partials + segment % partials) * bins + bin];
    double folded = segment >= partials ? stored : 0;
    const std::uint64_t end = min(tile.count - line, segments.count - segment);
#pragma unroll 4
    for (std::uint64_t ahead = 0; ahead < end; ahead += partials) {
      const double power = PowerAt<double>(line + ahead, bin);
      folded = segment + ahead < partials ? power : FoldIn(segments.fold, folded, power);
    }
    stored = folded;
  }
};

}  // namespace

cudaError_t EnqueueKernel(const Window& window, const KernelCall& call) {
  const bool taps = window.taps >= 0;
  return VisitPrecision(window.dtype, [&]<typename Real>(Real) {
    return Sweep::Launch(WriteWindow<Real>, call.rows, window.length, /*width=*/2, taps ? 2 : 1,
                         call.scratch, call.stream, window,
                         taps ? call.buffers[window.taps] : nullptr,
                         window.length * BytesOf(window.taps_dtype),
                         reinterpret_cast<const double*>(call.buffers[window.sample_rate]),
                         reinterpret_cast<Real*>(call.buffers[window.target]),
                         reinterpret_cast<WindowRef*>(call.buffers[window.refs]));
  });
}

cudaError_t EnqueueFrames(const Segments& segments, SegmentTile tile, std::byte* frames,
                          const KernelCall& call) {
  return VisitDtype(segments.dtype, [&]<typename T>(T) {
    return Sweep::Launch(WriteFrames<T>, tile.count, segments.plan.points(), kIsComplex<T> ? 2 : 1,
                         TrendTotals<T>(segments) + (kHasWideRange<T> ? 1 : 0), call.scratch,
                         call.stream, Segmenting{segments}, tile,
                         reinterpret_cast<const T*>(call.buffers[segments.source]),
                         reinterpret_cast<const RealOf<T>*>(call.buffers[segments.window]),
                         reinterpret_cast<const WindowRef*>(call.buffers[segments.window_refs]),
                         reinterpret_cast<RealOf<T>*>(frames));
  });
}

cudaError_t EnqueueResults(const Segments& segments, SegmentTile tile, const std::byte* spectra,
                           std::byte* target, cudaStream_t stream) {
  const std::uint64_t bins = segments.plan.bins();
  std::int64_t lines = tile.count;
  if (segments.result == Segments::Result::kFold) {
    const std::int64_t signals =
        (tile.first + tile.count - 1) / segments.count - tile.first / segments.count + 1;
    lines = signals * std::min(segments.partials, tile.count);
  }
  return VisitPrecision(segments.dtype, [&]<typename Real>(Real) {
    return ForEach(lines * bins, stream,
                   Results<Real>{segments, tile, bins,
                                 reinterpret_cast<const Complex<Real>*>(spectra), target});
  });
}

}  // namespace spectrad::cuda
