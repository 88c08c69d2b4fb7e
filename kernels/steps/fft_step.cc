#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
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

// Reads `view` as a value of `type` in `order`, whose last axes are those of the pass, without a
// copy. Nothing if the points of a transform have no single stride, or lie too far apart.
std::optional<Edge> InPlace(const View& view, const TensorType& type, const Axes& order,
                            const Pass& pass) {
  if (view.empty()) return std::nullopt;
  Edge edge = {{view.value, view.dtype, view.value_elements, view.offset}};
  Runs points;
  std::int64_t wanted = 1, there = 1;
  for (const int axis : order) {
    const std::int64_t length = std::min(type.shape[axis], view.shape[axis]);
    const bool transformed = std::ranges::count(pass.axes, axis) > 0;
    // Only the slowest of the pass's axes can be padded.
    if (length < type.shape[axis] && axis != pass.axes[0]) return std::nullopt;
    (transformed ? points : edge.runs).Append({length, view.strides[axis]});
    if (!transformed) continue;
    wanted = MultiplySizes(wanted, type.shape[axis]);
    there = MultiplySizes(there, length);
  }
  if (!points.axes.empty()) edge.runs.stride = points.axes[0].stride;
  if (there < wanted) edge.bounds.end = there;
  const bool fits =
      points.axes.size() <= 1 && edge.runs.axes.size() <= Runs::kMaxAxes &&
      Runs::CanStride(there, edge.runs.stride) &&
      Runs::IsWorthStriding(MultiplySizes(there, BytesOf(view.dtype)), edge.runs.stride);
  return fits ? std::optional(std::move(edge)) : std::nullopt;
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

absl::StatusOr<View> LowerFft(const FftOptions& step, const View& input, Builder& builder) {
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
    const TensorType& wanted = pass.domain == Domain::kRealInput ? signal : spectrum;
    std::optional<Edge> source = InPlace(value, wanted, order, pass);
    if (!source) source = InPlace(builder.Dense(value, wanted, order), wanted, order, pass);
    value = builder.NewValue(pass.domain == Domain::kRealOutput ? signal : spectrum, order);
    PlanKey plan = {pass.domain, IsInverse(fft.kind), IsDoublePrecision(input.dtype)};
    Shape others = spectrum.shape;
    for (int i = 0; i < pass.axes.size(); ++i) {
      plan.lengths[3 - pass.axes.size() + i] = signal.shape[pass.axes[i]];
      others[pass.axes[i]] = 1;
    }
    const std::int64_t count = ElementCount(others);
    builder.Add(
        Transform{.input = source.value_or(Edge{}),
                  .plan = plan,
                  .count = count,
                  .scale = ScaleOf(fft, plan),
                  .output = {Runs::Dense(value.value, value.dtype, count, plan.outputs())}});
  }
  return value.WithOriginsOf(input, fft.axes);
}

}  // namespace spectrad
