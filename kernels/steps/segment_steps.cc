// welch and spectrogram.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/compile.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

absl::Status Invalid(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(".segments.", parts...));
}

absl::StatusOr<std::int64_t> LengthOf(const v1::Segments& options, const Shape& shape) {
  std::int64_t length = options.length() != 0 ? options.length() : 256;
  if (options.has_taps()) {
    const TensorType taps = TypeOf(options.taps());
    if (IsComplex(taps.dtype) || taps.shape.size() != 1 || taps.shape[0] == 0) {
      return Invalid("taps is ", NameOf(taps.dtype), ShapeToString(taps.shape),
                     ", but must be real, with one axis that is not empty");
    }
    if (options.length() != 0 && options.length() != taps.shape[0]) {
      return Invalid("length is ", length, ", but there are ", taps.shape[0], " taps");
    }
    length = taps.shape[0];
  }
  if (length < 1 || length > shape.back()) {
    return Invalid("length is ", length, options.length() == 0 ? " by default" : "",
                   ", but must be from 1 to the signal's length; its shape is ",
                   ShapeToString(shape));
  }
  return length;
}

// Checks the options, and fills in all of the primitive but its values and its output.
absl::StatusOr<Segments> Resolve(const v1::Segments& options, const View& input) {
  ABSL_RETURN_IF_ERROR(NeedAnAxis(input.shape));
  ABSL_ASSIGN_OR_RETURN(const std::int64_t length, LengthOf(options, input.shape));
  const std::int64_t overlap = options.has_overlap() ? options.overlap() : length / 2;
  if (overlap < 0 || overlap >= length) {
    return Invalid("overlap is ", overlap, ", but must be from 0 to ", length - 1,
                   ", below the length");
  }
  const std::int64_t fft_length = options.fft_length() != 0 ? options.fft_length() : length;
  if (fft_length < length) {
    return Invalid("fft_length is ", fft_length, ", but must be at least the length, ", length);
  }
  if (options.sample_rate() < 0 || !std::isfinite(options.sample_rate())) {
    return Invalid("sample_rate is ", options.sample_rate(), ", but must be positive and finite");
  }
  const bool one_sided = !IsComplex(input.dtype) && !options.two_sided();
  const std::int64_t n = input.shape.back();
  return Segments{{.dtype = input.dtype,
                   .signals = ElementCount(absl::MakeSpan(input.shape).first(input.rank() - 1)),
                   .n = n,
                   .length = length,
                   .hop = length - overlap,
                   .count = (n - length) / (length - overlap) + 1,
                   .detrend = FromProto<Detrend>(options.detrend()),
                   .plan = {one_sided ? PlanKey::Domain::kRealInput : PlanKey::Domain::kComplex,
                            false,
                            IsDoublePrecision(input.dtype),
                            {1, 1, fft_length}},
                   .doubles_power = one_sided && options.scaling() != v1::Segments::SCALING_NONE}};
}

// Enough partials to keep a device busy on one signal, in memory that stays small beside it. In
// ./dev bench kernels, half as many make one signal 1.4 times as slow, and 16 signals an eighth
// quicker.
std::int64_t PartialsFor(const Segments& segments) {
  const std::int64_t sums = std::clamp<std::int64_t>(segments.n / 16, 1 << 19, 1 << 21);
  return std::max<std::int64_t>(1, std::min(segments.count / 4, sums / segments.plan.bins()));
}

// Returns [..., partials, bins] for a fold, and [..., segments, bins] otherwise.
View AddSegments(const v1::Segments& options, Segments segments, const View& input,
                 Builder& builder) {
  const Dtype real = RealFor(input.dtype);
  const double sample_rate = options.sample_rate() != 0 ? options.sample_rate() : 1;
  Window window = {.sample_rate = builder.AddScalar("sample_rate", sample_rate),
                   .dtype = real,
                   .shape = FromProto<WindowShape>(options.window()),
                   .length = segments.length,
                   .scaling = FromProto<Scaling>(options.scaling())};
  if (options.has_taps()) {
    const View taps = LowerTensor(options.taps(), builder);
    window.taps_dtype = RealFor(taps.dtype);
    window.taps = builder.Dense(taps, {window.taps_dtype, taps.shape}, {0}).value;
  }

  const int last = input.rank() - 1;
  Axes order = input.OrderEndingWith({last});
  segments.source = builder.Dense(input, input.type(), order).value;
  segments.partials = PartialsFor(segments);
  TensorType type = {segments.result_dtype(), input.shape};
  type.shape.back() =
      segments.result == Segments::Result::kFold ? segments.partials : segments.count;
  type.shape.push_back(segments.plan.bins());
  order.push_back(last + 1);
  const View result = builder.NewValue(type, order);
  if (!result.empty()) {
    segments.output = {Runs::Dense(result.value, type.dtype,
                                   MultiplySizes(segments.signals, type.shape[last]),
                                   type.shape.back())};
    segments.window = window.target = builder.NewValue({real, {segments.length}}, {0}).value;
    segments.window_refs = window.refs =
        builder.NewValue({Dtype::kUint8, {sizeof(WindowRef)}}, {0}).value;
    builder.Add(window);
    builder.Add(segments);
  }
  return result.WithOriginsOf(input, {last});
}

// The median of n powers of noise, over their mean: the alternating harmonic series up to the last
// odd term.
double MedianBias(std::int64_t n) {
  const std::int64_t terms = (n - 1) / 2 * 2 + 1;
  if (terms > 1000) {
    const double x = 1.0 / terms;
    return std::numbers::ln2 + x / 2 - x * x / 4 + x * x * x * x / 8;
  }
  double sum = 0;
  for (std::int64_t i = terms; i > 0; --i) sum += (i % 2 == 1 ? 1.0 : -1.0) / i;
  return sum;
}

}  // namespace

absl::StatusOr<View> LowerWelch(const v1::WelchOptions& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(Segments segments, Resolve(step.segments(), input));
  const auto reduction = FromProto<Reduction>(step.reduction());
  double scale = reduction == Reduction::kMean ? 1.0 / segments.count : 1;
  if (reduction == Reduction::kMedian) {
    segments.result = Segments::Result::kPower;
    scale = 1 / MedianBias(segments.count);
  } else {
    segments.result = Segments::Result::kFold;
    segments.fold = FoldFor(reduction);
  }
  // A sum is `count` times its mean, and the larger of two powers up to twice their median.
  if (reduction == Reduction::kMean) {
    segments.headroom = std::bit_width<std::uint64_t>(segments.count);
  }
  if (reduction == Reduction::kMedian) segments.headroom = 1;
  return FoldAxis(AddSegments(step.segments(), segments, input, builder), input.rank() - 1,
                  reduction, std::ldexp(scale, segments.headroom), input.dtype, builder);
}

absl::StatusOr<View> LowerSpectrogram(const v1::SpectrogramOptions& step, const View& input,
                                      Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(Segments segments, Resolve(step.segments(), input));
  if (input.rank() == kMaxAxes) return TooManyAxes(" has a result that", kMaxAxes + 1);
  segments.result = step.keep_phase() ? Segments::Result::kSpectrum : Segments::Result::kPower;
  return AddSegments(step.segments(), segments, input, builder);
}

}  // namespace spectrad
