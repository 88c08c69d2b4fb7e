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

  const bool complex = kIsComplex<T> || segments.plan.domain == PlanKey::Domain::kComplex;
  Real* frame = frames + sweep.run() * points * (complex ? 2 : 1);
  const auto store = [&](std::int64_t i, Complex<Real> z) {
    if (complex) {
      reinterpret_cast<Complex<Real>*>(frame)[i] = z;
    } else {
      frame[i] = z.re;
    }
  };
  const auto write = [&](std::int64_t i) {
    return [&, i, sample = samples[i], weight = window[i]] {
      const Complex<double> rest = trend.WithoutLine(sample, Trend::TimeOf(i, length));
      const Complex<Real> z = {static_cast<Real>(rest.re * weight),
                               static_cast<Real>(kIsComplex<T> ? rest.im * weight : 0)};
      store(i, z);
      return LargerExponent(z);
    };
  };
  int shift = 0;
  if constexpr (kHasWideRange<T>) {
    int largest = 0;
    if (!sweep.Largest(length, largest, write)) return;
    shift = ShiftFor<Real>(largest);
  } else {
    sweep.ForEach(length, write);
  }
  sweep.ForEach(points - length, [&](std::int64_t i) { store(length + i, {}); });
  if (shift != 0) {
    sweep.ForEach(length, [&](std::int64_t i) {
      frame[complex ? 2 * i : i] *= PowerOfTwo<Real>(-shift);
      if (complex) frame[2 * i + 1] *= PowerOfTwo<Real>(-shift);
    });
  }
  if (sweep.leads()) tile.exponents[sweep.run()] = refs[row].exponent + samples.shift + shift;
}

// A thread takes several bins of one line, a `strip` apart, which pays for finding that line. A
// Bin is a complex amplitude, or its real power.
template <typename Bin>
struct Results {
  using Real = RealOf<Bin>;
  static constexpr int kBins = sizeof(Bin) == 4 ? 8 : 4;

  Segmenting segments;
  SegmentTile tile;
  std::uint64_t bins;
  std::uint64_t strip;
  const Bin* spectra;
  std::byte* target;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t line = i / strip, first = i - line * strip;
    if (segments.result == Segments::Result::kFold) return FoldPartial(line, first);
    const std::uint64_t start = (tile.first + line) * bins;
    ForEachBin(line, first, [&](int, std::uint64_t bin, Bin z, int exponent) {
      if (segments.result == Segments::Result::kSpectrum) {
        reinterpret_cast<Complex<Real>*>(target)[start + bin] =
            Convert<Complex<Real>>(Gain<Real>(exponent)(z));
      } else {
        reinterpret_cast<Real*>(target)[start + bin] = PowerAt<Real>(bin, z, exponent);
      }
    });
  }

  // Loads the thread's bins of a line, and then calls `visit(k, bin, z, exponent)` for each.
  template <typename Visit>
  __device__ void ForEachBin(std::uint64_t line, std::uint64_t first, Visit visit) const {
    const int exponent = tile.exponents[line];
    Bin loaded[kBins];
#pragma unroll
    for (int k = 0; k < kBins; ++k)
      loaded[k] = spectra[line * bins + min(first + k * strip, bins - 1)];
#pragma unroll
    for (int k = 0; k < kBins; ++k) {
      if (first + k * strip < bins) visit(k, first + k * strip, loaded[k], exponent);
    }
  }

  template <typename To>
  __device__ To PowerAt(std::uint64_t bin, Bin z, int exponent) const {
    const Gain<To> gain(PowerExponent(segments, exponent, bin));
    if constexpr (kIsComplex<Bin>) {
      return gain(PowerOf(z));
    } else {
      return gain(z);
    }
  }

  // Folds all the tile's segments of one partial. The `slot`s count the first few lines that each
  // signal has in the tile.
  __device__ void FoldPartial(std::uint64_t slot, std::uint64_t first) const {
    const std::uint64_t partials = segments.partials;
    const std::uint64_t slots = std::min<std::uint64_t>(partials, tile.count);
    const std::uint64_t signal = tile.first / segments.count + slot / slots;
    const std::uint64_t number =
        std::max<std::uint64_t>(tile.first, signal * segments.count) + slot % slots;
    const std::uint64_t segment = number - signal * segments.count, line = number - tile.first;
    if (line >= tile.count || segment >= segments.count) return;
    double* stored =
        reinterpret_cast<double*>(target) + (signal * partials + segment % partials) * bins + first;
    const auto for_each_stored = [&](auto visit) {
#pragma unroll
      for (int k = 0; k < kBins; ++k) {
        if (first + k * strip < bins) visit(k, stored[k * strip]);
      }
    };
    double folded[kBins] = {};
    if (segment >= partials) for_each_stored([&](int k, double sum) { folded[k] = sum; });
    const std::uint64_t end = min(tile.count - line, segments.count - segment);
    for (std::uint64_t ahead = 0; ahead < end; ahead += partials) {
      ForEachBin(line + ahead, first, [&](int k, std::uint64_t bin, Bin z, int exponent) {
        const double power = PowerAt<double>(bin, z, exponent);
        folded[k] = segment + ahead < partials ? power : FoldIn(segments.fold, folded[k], power);
      });
    }
    for_each_stored([&](int k, double& sum) { sum = folded[k]; });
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
                           bool powers, std::byte* target, cudaStream_t stream) {
  const std::uint64_t bins = segments.plan.bins();
  std::int64_t lines = tile.count;
  if (segments.result == Segments::Result::kFold) {
    const std::int64_t signals =
        (tile.first + tile.count - 1) / segments.count - tile.first / segments.count + 1;
    lines = signals * std::min(segments.partials, tile.count);
  }
  const auto enqueue = [&]<typename Bin>(Bin) {
    const std::uint64_t strip = RoundUpSize(CeilDiv(bins, Results<Bin>::kBins), 32);
    return ForEach(
        lines * strip, stream,
        Results<Bin>{segments, tile, bins, strip, reinterpret_cast<const Bin*>(spectra), target});
  };
  return VisitPrecision(segments.dtype, [&]<typename Real>(Real) {
    return powers ? enqueue(Real{}) : enqueue(Complex<Real>{});
  });
}

}  // namespace spectrad::cuda
