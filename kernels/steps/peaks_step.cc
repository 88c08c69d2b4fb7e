#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

absl::Status Check(const v1::PeaksOptions& step, const View& input) {
  if (IsComplex(input.dtype)) {
    return absl::InvalidArgumentError(absl::StrCat(
        " takes real input, but its input is ", NameOf(input.dtype), "; apply ABS or POWER first"));
  }
  if (step.k() < 0) {
    return absl::InvalidArgumentError(absl::StrCat(".k is ", step.k(), ", but must be at least 0"));
  }
  if (step.distance() < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(".distance is ", step.distance(), ", but must be at least 1"));
  }
  if (std::isnan(step.height())) {
    return absl::InvalidArgumentError(".height is NaN, but must be a number");
  }
  return absl::OkStatus();
}

absl::StatusOr<Outputs> PeaksOfLastAxis(const v1::PeaksOptions& step, const View& input,
                                        Builder& builder) {
  ABSL_RETURN_IF_ERROR(Check(step, input));
  const int last = input.rank() - 1;
  const Axes order = input.OrderEndingWith({last});
  const Dtype real = RealFor(input.dtype);
  Shape shape = input.shape;
  shape[last] = step.k();
  const auto new_result = [&](Dtype dtype) {
    return builder.NewValue({dtype, shape}, order).WithOriginsOf(input, {last});
  };
  const View values = new_result(real);
  const View indices = new_result(Dtype::kInt64);
  const View positions = new_result(Dtype::kFloat64);
  if (values.empty()) return Outputs{values, indices, positions};

  const View source = builder.Dense(input, {real, input.shape}, order);
  const std::int64_t n = input.shape[last];
  // Peaks are at least 2 apart, so each one kept drops at most (distance - 1) / 2 on either side.
  const std::int64_t distance =
      std::clamp<std::int64_t>(step.distance(), 1, std::max<std::int64_t>(n, 1));
  const std::int64_t candidates =
      std::min((n - 1) / 2, MultiplySizes(step.k(), 1 + (distance - 1) / 2 * 2));
  const std::int64_t runs = ElementCount(absl::MakeSpan(shape).first(last));
  const View marks = builder.NewValue(source.type(), order);
  if (candidates > 0) {
    const int height = builder.AddScalar("height", step.has_height() ? step.height() : -INFINITY);
    builder.Add(MarkPeaks{source.value, height, marks.value, real, runs, n});
  }
  ABSL_ASSIGN_OR_RETURN(const Outputs highest, Largest(marks, candidates, last, builder));
  builder.Add(PickPeaks{.source = source.value,
                        .heights = highest.output.value,
                        .starts = highest.indices.value_or(View{}).value,
                        .values = values.value,
                        .indices = indices.value,
                        .positions = positions.value,
                        .dtype = real,
                        .runs = runs,
                        .n = n,
                        .candidates = candidates,
                        .k = step.k(),
                        .distance = distance});
  return Outputs{values, indices, positions};
}

}  // namespace

absl::StatusOr<Outputs> LowerPeaks(const v1::PeaksOptions& step, const View& input,
                                   Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  const int last = input.rank() - 1;
  ABSL_ASSIGN_OR_RETURN(Outputs outputs,
                        PeaksOfLastAxis(step, input.WithAxisMoved(axis, last), builder));
  outputs.output = outputs.output.WithAxisMoved(last, axis);
  for (std::optional<View>* view : {&outputs.indices, &outputs.positions}) {
    if (view->has_value()) *view = (*view)->WithAxisMoved(last, axis);
  }
  return outputs;
}

}  // namespace spectrad
