#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

using Domain = PlanKey::Domain;
using v1::FftOptions;

// A transform's options, checked against its input and with the defaults filled in.
struct ResolvedFft {
  FftOptions::Kind kind;
  FftOptions::Norm norm;
  Axes axes;
  Shape lengths;
};

Domain DomainOf(FftOptions::Kind kind) {
  if (kind == FftOptions::KIND_RFFT || kind == FftOptions::KIND_IHFFT) return Domain::kRealInput;
  if (kind == FftOptions::KIND_IRFFT || kind == FftOptions::KIND_HFFT) return Domain::kRealOutput;
  return Domain::kComplex;
}

bool IsInverse(FftOptions::Kind kind) {
  return kind == FftOptions::KIND_IFFT || kind == FftOptions::KIND_IRFFT ||
         kind == FftOptions::KIND_IHFFT;
}

// Each pass takes its own share of the scale, so that the values between passes stay in range.
double ScaleOf(const ResolvedFft& fft, const PlanKey& pass) {
  const auto points = static_cast<double>(pass.points());
  if (fft.norm == FftOptions::NORM_ORTHO) return 1 / std::sqrt(points);
  return (fft.norm != FftOptions::NORM_FORWARD) == IsInverse(fft.kind) ? 1 / points : 1;
}

absl::StatusOr<Axes> AxesOf(const FftOptions& step, const Shape& shape) {
  if (!step.axes().empty()) {
    if (!step.lengths().empty() && step.lengths().size() != step.axes().size()) {
      return absl::InvalidArgumentError(absl::StrCat(".lengths has ", step.lengths().size(),
                                                     " entries, but axes has ", step.axes().size(),
                                                     "; give one length for each axis"));
    }
    return ResolveAxes(".axes", step.axes(), shape);
  }
  ABSL_RETURN_IF_ERROR(NeedAnAxis(shape));
  if (step.lengths().size() > shape.size()) {
    return absl::InvalidArgumentError(absl::StrCat(".lengths has ", step.lengths().size(),
                                                   " entries, but shape ", ShapeToString(shape),
                                                   " has ", shape.size(), " axes"));
  }
  std::vector<int> last;
  for (int axis = -std::max<int>(1, step.lengths().size()); axis < 0; ++axis) last.push_back(axis);
  return ResolveAxes(".axes", last, shape);
}

absl::StatusOr<std::int64_t> LengthOf(const FftOptions& step, const Axes& axes, int i,
                                      const Shape& shape) {
  const std::int64_t present = shape[axes[i]];
  std::int64_t length = present;
  if (step.lengths().empty()) {
    if (DomainOf(step.kind()) == Domain::kRealOutput && i + 1 == axes.size() && present > 0) {
      length = MultiplySizes(2, present - 1);
    }
  } else if (step.lengths()[i] > 0) {
    length = step.lengths()[i];
  } else if (step.lengths()[i] != -1) {
    return absl::InvalidArgumentError(
        absl::StrCat(".lengths[", i, "] is ", step.lengths()[i],
                     ", but must be at least 1, or -1 for the input's length"));
  }
  if (length == 0 || length == kTooLarge) {
    return absl::InvalidArgumentError(
        absl::StrCat(".lengths must give axis ", axes[i], " of shape ", ShapeToString(shape),
                     " a length from 1 to 2^63 - 2, but it would be ", length == 0 ? "0" : "more"));
  }
  return length;
}

// The axes that one Transform covers, in their order in memory.
struct Pass {
  Domain domain;
  Axes axes;
};

// Groups the axes into passes of up to three, starting with those that are fastest in memory. The
// real axis is last in its pass, which comes first for real input and last for real output.
//
// This order decides the result's last bits. So it goes by the memory order of the request's input,
// and not by the strides of `input`, which can depend on the lengths of other axes.
std::vector<Pass> PassesOf(const ResolvedFft& fft, const View& input, bool column_major) {
  const Domain domain = DomainOf(fft.kind);
  const Axes real_axis = domain == Domain::kComplex ? Axes{} : Axes{fft.axes.back()};
  Axes left;
  for (const int axis : MemoryOrder(input.rank(), column_major)) {
    const auto* listed = std::ranges::find(fft.axes, axis);
    if (listed == fft.axes.end() || real_axis == Axes{axis}) continue;
    // A complex transform of one point changes nothing.
    if (fft.lengths[listed - fft.axes.begin()] > 1) left.push_back(axis);
  }
  left.insert(left.end(), real_axis.begin(), real_axis.end());
  std::vector<Pass> passes;
  while (!left.empty()) {
    const auto* first = left.end() - std::min<int>(3, left.size());
    passes.push_back({passes.empty() ? domain : Domain::kComplex, Axes(first, left.cend())});
    left.erase(first, left.end());
  }
  if (domain == Domain::kRealOutput) std::ranges::reverse(passes);
  return passes;
}

absl::StatusOr<ResolvedFft> Resolve(const FftOptions& step, const TensorType& input) {
  if (DomainOf(step.kind()) == Domain::kRealInput && IsComplex(input.dtype)) {
    const bool rfft = step.kind() == FftOptions::KIND_RFFT;
    return absl::InvalidArgumentError(absl::StrCat(
        ".kind is ", rfft ? "RFFT" : "IHFFT", ", which takes real input, but its input is ",
        NameOf(input.dtype), "; use ", rfft ? "FFT" : "IFFT"));
  }
  ResolvedFft fft = {step.kind(), step.norm(), {}, {}};
  ABSL_ASSIGN_OR_RETURN(fft.axes, AxesOf(step, input.shape));
  for (int i = 0; i < fft.axes.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(fft.lengths.emplace_back(), LengthOf(step, fft.axes, i, input.shape));
  }
  return fft;
}

}  // namespace

absl::StatusOr<View> LowerFft(const FftOptions& step, const View& input, Builder& builder,
                              bool in_range) {
  ABSL_ASSIGN_OR_RETURN(const ResolvedFft fft, Resolve(step, input.type()));
  const Domain domain = DomainOf(fft.kind);
  TensorType signal = {RealFor(input.dtype), input.shape};
  for (int i = 0; i < fft.axes.size(); ++i) signal.shape[fft.axes[i]] = fft.lengths[i];
  TensorType spectrum = {ComplexFor(input.dtype), signal.shape};
  if (domain != Domain::kComplex) spectrum.shape[fft.axes.back()] = fft.lengths.back() / 2 + 1;

  const std::vector<Pass> passes = PassesOf(fft, input, builder.rows().column_major());
  if (passes.empty() || ElementCount(signal.shape) == 0) {
    const TensorType& result = domain == Domain::kRealOutput ? signal : spectrum;
    return builder.Dense(input, result, input.Order()).WithOriginsOf(input, fft.axes);
  }
  View value = input;
  for (const Pass& pass : passes) {
    const Axes order = value.OrderEndingWith(pass.axes);
    const View source =
        builder.Dense(value, pass.domain == Domain::kRealInput ? signal : spectrum, order);
    value = builder.NewValue(pass.domain == Domain::kRealOutput ? signal : spectrum, order);
    PlanKey plan = {pass.domain, IsInverse(fft.kind), IsDoublePrecision(input.dtype)};
    Shape others = spectrum.shape;
    for (int i = 0; i < pass.axes.size(); ++i) {
      plan.lengths[3 - pass.axes.size() + i] = signal.shape[pass.axes[i]];
      others[pass.axes[i]] = 1;
    }
    builder.Add(Transform{source.value, value.value, plan, ElementCount(others), ScaleOf(fft, plan),
                          in_range});
  }
  return value.WithOriginsOf(input, fft.axes);
}

}  // namespace spectrad
