#include "kernels/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/edges.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/normalize.h"
#include "kernels/cpu/vectors.h"
#include "kernels/formulas/spectral.h"

namespace spectrad::cpu {
namespace {

// The loops here name a sample as i + j, where j is a small int: a vector of those converts to
// times, and one of 64-bit integers does not.

// The sum of `term(i, j)` over `length` samples. Unless it is complex, only real parts count.
template <bool kComplex>
Complex<double> SumOfTerms(std::int64_t length, Workers& workers, auto term) {
  // Several sums at once, so that each addition need not wait for the last.
  constexpr int kParts = kComplex ? 2 : 1, kAtOnce = 16 / kParts;
  Complex<double> total = {};
  workers.InSteps(length, [&](std::int64_t i, std::int64_t end) {
    std::array<double, kAtOnce * kParts> sums = {};
    for (; i + kAtOnce <= end; i += kAtOnce) {
#pragma GCC unroll 1
      for (int j = 0; j < kAtOnce; ++j) {
        sums[j * kParts] += term(i, j).re;
        if constexpr (kComplex) sums[j * kParts + 1] += term(i, j).im;
      }
    }
    for (; i < end; ++i) total = SumOf(total, term(i, 0));
    for (int j = 0; j < kAtOnce; ++j) {
      total = SumOf(total, {sums[j * kParts], kComplex ? sums[j * kParts + 1] : 0});
    }
  });
  return total;
}

template <typename T>
Trend TrendOf(const Segments& segments, Samples<T> samples, Workers& workers) {
  const std::int64_t length = segments.length;
  const Complex<double> sum = SumOfTerms<kIsComplex<T>>(
      length, workers, [=](std::int64_t i, int j) { return samples[i + j]; });
  Trend trend = {{sum.re / length, sum.im / length}};
  if (segments.detrend == Detrend::kLinear) {
    const auto moment = SumOfTerms<kIsComplex<T>>(length, workers, [=](std::int64_t i, int j) {
      return ProductOf(trend.WithoutLevel(samples[i + j]), Trend::TimeOf(i, length) + j);
    });
    trend.slope = ProductOf(moment, 1 / Trend::SquaredTimes(length));
  }
  return trend;
}

// Writes the first `length` elements of a plan's input, divided by 2^shift. Returns the shift.
template <typename T>
int Frame(const Segments& segments, const std::byte* source, const std::byte* window,
          std::byte* frame, Workers& workers) {
  using Real = RealOf<T>;
  const std::int64_t length = segments.length;
  const bool complex = kIsComplex<T> || segments.plan.domain == PlanKey::Domain::kComplex;
  const auto* weights = reinterpret_cast<const Real*>(window);
  auto* reals = reinterpret_cast<Real*>(frame);
  const auto write = [&](auto sample) {
    workers.InSteps(length, [=](std::int64_t i, std::int64_t end) {
      const int count = end - i;
      if (complex) {
        for (int j = 0; j < count; ++j) {
          const auto z = sample(i, j);
          reals[2 * (i + j)] = static_cast<Real>(z.re * weights[i + j]);
          reals[2 * (i + j) + 1] = kIsComplex<T> ? static_cast<Real>(z.im * weights[i + j]) : 0;
        }
      } else {
        for (int j = 0; j < count; ++j)
          reals[i + j] = static_cast<Real>(sample(i, j).re * weights[i + j]);
      }
    });
  };
  Samples<T> samples = {reinterpret_cast<const T*>(source)};
  const bool shifts_samples = Samples<T>::kAreDoubles && segments.detrend != Detrend::kNone;
  if (shifts_samples) {
    samples.shift = ShiftOf(reinterpret_cast<const double*>(source),
                            length * sizeof(T) / sizeof(double), workers);
  }
  WithWideVectors([&] {
    if (segments.detrend == Detrend::kNone) {
      return write(
          [=](std::int64_t i, int j) { return Convert<Complex<Real>>(samples.first[i + j]); });
    }
    const Trend trend = TrendOf(segments, samples, workers);
    if (segments.detrend == Detrend::kConstant) {
      return write([=](std::int64_t i, int j) { return trend.WithoutLevel(samples[i + j]); });
    }
    write([=](std::int64_t i, int j) {
      return trend.WithoutLine(samples[i + j], Trend::TimeOf(i, length) + j);
    });
  });
  if (shifts_samples || !kHasWideRange<T>) return samples.shift;
  const std::int64_t count = complex ? 2 * length : length;
  const int shift = ShiftOf(reals, count, workers);
  if (shift != 0) CopyScaled<Real>(reals, count, PowerOfTwo<Real>(-shift), 1, reals, workers);
  return shift;
}

// One segment's transform, whose amplitudes lack a factor of 2^exponent.
struct SegmentSpectrum {
  std::int64_t segment;
  const std::byte* bins;
  int exponent;
};

// Puts the bins from `begin` to `end` in their run of the result. All must be doubled, or none.
template <typename Real>
void DeliverBins(const Segments& segments, const SegmentSpectrum& spectrum, std::int64_t begin,
                 std::int64_t end, std::byte* target) {
  const auto* from = reinterpret_cast<const Complex<Real>*>(spectrum.bins);
  const bool folds = segments.result == Segments::Result::kFold;
  const int power_exponent = PowerExponent(segments, spectrum.exponent, begin);
  if (segments.result == Segments::Result::kSpectrum) {
    const Gain<Real> gain(spectrum.exponent);
    Complex<Real>* to = reinterpret_cast<Complex<Real>*>(target);
    for (std::int64_t i = begin; i < end; ++i) to[i] = gain(from[i]);
  } else if (!folds) {
    const Gain<Real> gain(power_exponent);
    Real* to = reinterpret_cast<Real*>(target);
    for (std::int64_t i = begin; i < end; ++i) to[i] = gain(PowerOf(from[i]));
  } else {
    const Gain<double> gain(power_exponent);
    double* to = reinterpret_cast<double*>(target);
    const FoldKind kind = segments.fold;
    if (spectrum.segment < segments.partials) {
      for (std::int64_t i = begin; i < end; ++i) to[i] = gain(PowerOf(from[i]));
    } else if (kind == FoldKind::kSum) {
      for (std::int64_t i = begin; i < end; ++i) to[i] += gain(PowerOf(from[i]));
    } else {
      for (std::int64_t i = begin; i < end; ++i)
        to[i] = FoldIn(kind, to[i], gain(PowerOf(from[i])));
    }
  }
}

template <typename Real>
void Deliver(const Segments& segments, const SegmentSpectrum& spectrum, std::byte* target,
             Workers& workers) {
  // DC and the last bin, which may be Nyquist's, go by themselves.
  const std::int64_t last = segments.plan.bins() - 1;
  if (last > 0) DeliverBins<Real>(segments, spectrum, 0, 1, target);
  workers.InSteps(last - 1, [&](std::int64_t begin, std::int64_t end) {
    WithWideVectors([&] { DeliverBins<Real>(segments, spectrum, begin + 1, end + 1, target); });
  });
  DeliverBins<Real>(segments, spectrum, last, last + 1, target);
}

template <typename Real>
int WriteWindow(const Window& window, double sample_rate, const std::byte* taps, Real* weights,
                Workers& workers) {
  int largest = taps != nullptr ? -kMaxExponent<double> : 0;
  if (taps != nullptr) {
    workers.ForEach(window.length, [&](std::int64_t i) {
      largest = std::max(largest, ExponentOf(WeightOf(window, taps, i)));
    });
  }
  const Gain<double> below_two(-largest);
  long double sum = 0;
  workers.ForEach(window.length, [&](std::int64_t i) {
    weights[i] = static_cast<Real>(below_two(WeightOf(window, taps, i)));
    sum += ScalingTerm(window, weights[i]);
  });
  const WindowScale scale(window, sample_rate, largest, static_cast<double>(sum));
  workers.ForEach(window.length, [&](std::int64_t i) {
    weights[i] = static_cast<Real>(weights[i] * scale.factor);
  });
  return scale.exponent;
}

}  // namespace

void RunWindow(const Window& window, std::int64_t rows, std::byte* const* buffers,
               Workers& workers) {
  const auto* rates = reinterpret_cast<const double*>(buffers[window.sample_rate]);
  auto* refs = reinterpret_cast<WindowRef*>(buffers[window.refs]);
  VisitPrecision(window.dtype, [&]<typename Real>(Real) {
    for (std::int32_t row = 0; row < rows; ++row) {
      if (row > 0 && window.taps < 0 && rates[row] == rates[row - 1]) {
        refs[row] = refs[row - 1];
        continue;
      }
      const std::byte* taps =
          window.taps >= 0 ? buffers[window.taps] + row * window.length * BytesOf(window.taps_dtype)
                           : nullptr;
      Real* weights = reinterpret_cast<Real*>(buffers[window.target]) + row * window.length;
      refs[row] = {row, WriteWindow(window, rates[row], taps, weights, workers)};
    }
  });
}

void RunSegments(const Segments& segments, const Fft& fft, std::int64_t rows,
                 std::byte* const* buffers, Workers& workers) {
  const auto frame_segment = VisitDtype(segments.dtype, []<typename T>(T) { return &Frame<T>; });
  const auto deliver =
      VisitPrecision(segments.dtype, []<typename Real>(Real) { return &Deliver<Real>; });
  const std::int64_t partials = segments.signals * segments.partials;
  // A partial can be long, so a thread also looks up after this many of its segments.
  const std::int64_t at_once = GrainFor(segments.Cost() / (segments.signals * segments.count));
  const bool folds = segments.result == Segments::Result::kFold;
  const bool direct = IsDirect(segments.output, segments.result_dtype(), segments.plan.bins());
  const auto run_partials = [&](std::int64_t begin, std::int64_t end) {
    const AlignedBytes frame = workers.Allocate(segments.plan.input_bytes());
    const AlignedBytes bins = workers.Allocate(segments.plan.output_bytes());
    const AlignedBytes results = workers.Allocate(direct ? 1 : segments.plan.output_bytes());
    if (frame == nullptr || bins == nullptr || results == nullptr) return;
    workers.InSteps(segments.plan.input_bytes(), [&](std::int64_t from, std::int64_t to) {
      std::memset(frame.get() + from, 0, to - from);
    });
    Scratch scratch;
    for (std::int64_t partial = begin, done = 0; partial < end; ++partial) {
      const std::int64_t signal = partial / segments.partials;
      const auto* refs = reinterpret_cast<const WindowRef*>(buffers[segments.window_refs]);
      const std::int64_t row = refs[signal / segments.signals].row;
      const std::byte* window =
          buffers[segments.window] + row * segments.length * BytesOf(RealFor(segments.dtype));
      const int exponent = refs[row].exponent;
      for (std::int64_t s = partial % segments.partials; s < segments.count;
           s += segments.partials) {
        if (++done % at_once == 0 && !workers.Proceed()) return;
        const std::int64_t start =
            (signal * segments.n + s * segments.hop) * BytesOf(segments.dtype);
        const int shift =
            frame_segment(segments, buffers[segments.source] + start, window, frame.get(), workers);
        fft.Run(frame.get(), 1, bins.get(), scratch, workers);
        const DenseRun run = {folds ? partial : signal * segments.count + s,
                              segments.signals * (folds ? segments.partials : segments.count),
                              segments.result_dtype(), segments.plan.bins(), buffers};
        deliver(segments, {s, bins.get(), exponent + shift},
                direct ? AddressOf(segments.output.runs, run) : results.get(), workers);
        if (!direct) WriteEdge(segments.output, {}, run, results.get(), workers);
      }
    }
  };
  workers.ParallelFor(rows * partials, GrainFor(segments.Cost() / partials), run_partials);
}

}  // namespace spectrad::cpu
