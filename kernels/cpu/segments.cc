#include "kernels/cpu/segments.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "absl/status/status_macros.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/cpu/grain.h"
#include "kernels/program/spectral_formulas.h"

namespace spectrad::cpu {
namespace {

template <typename T>
Trend<RealOf<T>> TrendOf(const Segments& segments, const T* samples) {
  if (segments.detrend == Detrend::kNone) return {};
  // Several sums at once, so that each addition need not wait for the last.
  constexpr int kSums = 4;
  std::array<Complex<double>, kSums> sums = {};
  Complex<double> moment = {};
  const auto sample = [&](std::int64_t i) { return Convert<Complex<RealOf<T>>>(samples[i]); };
  const auto add = [&](int j, std::int64_t i) {
    sums[j] = {sums[j].re + sample(i).re, sums[j].im + sample(i).im};
  };
  std::int64_t first = 0;
  for (; first + kSums <= segments.length; first += kSums) {
    for (int j = 0; j < kSums; ++j) add(j, first + j);
  }
  for (; first < segments.length; ++first) add(0, first);
  for (int j = 1; j < kSums; ++j) sums[0] = {sums[0].re + sums[j].re, sums[0].im + sums[j].im};
  const Complex<double> mean = {sums[0].re / segments.length, sums[0].im / segments.length};
  for (std::int64_t i = 0; segments.detrend == Detrend::kLinear && i < segments.length; ++i) {
    const double time = Trend<double>::TimeOf(i, segments.length);
    moment = {moment.re + (sample(i).re - mean.re) * time,
              moment.im + (sample(i).im - mean.im) * time};
  }
  return Trend<RealOf<T>>::Fit(segments, sums[0], moment);
}

// Writes the first `length` elements of a plan's input.
template <typename T>
void Frame(const Segments& segments, const std::byte* source, const std::byte* window,
           std::byte* frame) {
  using Real = RealOf<T>;
  const auto* samples = reinterpret_cast<const T*>(source);
  const Trend<Real> trend = TrendOf(segments, samples);
  const std::int64_t length = segments.length;
  const auto write = [&](auto time_of) {
    const auto weighed = [&](std::int64_t i) {
      return trend.Weigh(Convert<Complex<Real>>(samples[i]), time_of(i),
                         reinterpret_cast<const Real*>(window)[i]);
    };
    if (segments.plan.domain == PlanKey::Domain::kComplex) {
      for (std::int64_t i = 0; i < length; ++i)
        reinterpret_cast<Complex<Real>*>(frame)[i] = weighed(i);
    } else {
      for (std::int64_t i = 0; i < length; ++i) reinterpret_cast<Real*>(frame)[i] = weighed(i).re;
    }
  };
  if (segments.detrend != Detrend::kLinear) return write([](std::int64_t) { return Real{0}; });
  write([&](std::int64_t i) { return Trend<Real>::TimeOf(i, length); });
}

// Puts the spectrum of one of a signal's segments in the target.
template <typename Real>
void Deliver(const Segments& segments, std::int64_t signal, std::int64_t segment,
             const std::byte* spectrum, std::byte* target) {
  const std::int64_t bins = segments.plan.bins();
  const std::int64_t line = signal * segments.count + segment;
  const auto power = [&](std::int64_t bin) {
    return PowerOf(reinterpret_cast<const Complex<Real>*>(spectrum)[bin]) *
           SidesOf<Real>(segments, bin);
  };
  if (segments.output == Segments::Output::kSpectrum) {
    std::memcpy(target + line * segments.plan.output_bytes(), spectrum,
                segments.plan.output_bytes());
  } else if (segments.output == Segments::Output::kPower) {
    Real* powers = reinterpret_cast<Real*>(target) + line * bins;
    for (std::int64_t bin = 0; bin < bins; ++bin) powers[bin] = power(bin);
  } else {
    double* folded = reinterpret_cast<double*>(target) +
                     (signal * segments.lanes + segment % segments.lanes) * bins;
    const bool first = segment < segments.lanes;
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      folded[bin] = first ? power(bin) : FoldIn<double>(segments.fold, folded[bin], power(bin));
    }
  }
}

}  // namespace

void RunWindow(const Window& window, std::int64_t rows, std::byte* const* buffers) {
  VisitPrecision(window.dtype, [&]<typename Real>(Real) {
    for (std::int64_t row = 0; row < (window.taps >= 0 ? rows : 1); ++row) {
      const std::byte* taps =
          window.taps >= 0 ? buffers[window.taps] + row * window.length * BytesOf(window.taps_dtype)
                           : nullptr;
      Real* weights = reinterpret_cast<Real*>(buffers[window.target]) + row * window.length;
      long double sum = 0;
      for (std::int64_t i = 0; i < window.length; ++i) {
        weights[i] = static_cast<Real>(WeightOf(window, taps, i));
        sum += ScalingTerm(window, weights[i]);
      }
      const double factor = RootOfScaling(window, static_cast<double>(sum));
      for (std::int64_t i = 0; i < window.length; ++i)
        weights[i] = static_cast<Real>(weights[i] * factor);
    }
  });
}

absl::Status RunSegments(const Segments& segments, const FftwPlan& plan, std::int64_t rows,
                         std::byte* const* buffers, WorkerPool& pool) {
  const auto frame_segment = VisitDtype(segments.dtype, []<typename T>(T) { return &Frame<T>; });
  const auto deliver =
      VisitPrecision(segments.dtype, []<typename Real>(Real) { return &Deliver<Real>; });
  const auto run_lanes = [&](std::int64_t begin, std::int64_t end) -> absl::Status {
    const AlignedBytes frame = AllocateAligned(segments.plan.input_bytes());
    const AlignedBytes spectrum = AllocateAligned(segments.plan.output_bytes());
    if (frame == nullptr || spectrum == nullptr)
      return absl::UnavailableError("the server has no memory for a segment");
    std::memset(frame.get(), 0, segments.plan.input_bytes());
    for (std::int64_t lane = begin; lane < end; ++lane) {
      const std::int64_t signal = lane / segments.lanes;
      const std::byte* window = buffers[segments.window] + signal / segments.signals *
                                                               segments.window_stride *
                                                               BytesOf(RealFor(segments.dtype));
      for (std::int64_t s = lane % segments.lanes; s < segments.count; s += segments.lanes) {
        const std::int64_t start = signal * segments.n + s * segments.hop;
        frame_segment(segments, buffers[segments.source] + start * BytesOf(segments.dtype), window,
                      frame.get());
        ABSL_RETURN_IF_ERROR(plan.Run(1, 1, frame.get(), spectrum.get(), pool));
        deliver(segments, signal, s, spectrum.get(), buffers[segments.target]);
      }
    }
    return absl::OkStatus();
  };
  std::mutex mutex;
  absl::Status status;
  const std::int64_t lanes = segments.signals * segments.lanes;
  pool.ParallelFor(rows * lanes, GrainFor(CostOf(segments) / lanes),
                   [&](std::int64_t begin, std::int64_t end) {
                     const absl::Status own = run_lanes(begin, end);
                     const std::lock_guard lock(mutex);
                     status.Update(own);
                   });
  return status;
}

}  // namespace spectrad::cpu
