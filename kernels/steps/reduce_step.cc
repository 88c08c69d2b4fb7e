#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// Each level of a fold leaves one element for this many, so rounding errors grow with log n.
constexpr std::int64_t kFoldWidth = 32;

// The type of the levels between the first and the last. Partial sums have more range than the
// result, so that none overflows on the way to a sum or a mean that fits.
Dtype PartialType(const Fold& fold, Dtype precision) {
  if (fold.kind != FoldKind::kSum) return fold.from;
  return IsDoublePrecision(precision) ? Dtype::kComplex128 : Dtype::kFloat64;
}

// Folds `axis` to one element, level by level. Complex elements are folded as pairs of reals.
View AddFolds(const View& input, int axis, Fold fold, Dtype precision, Builder& builder) {
  const Axes order = input.Order();
  const bool complex = IsComplex(input.dtype);
  const View source = builder.Dense(input, {FloatsFor(input.dtype), input.shape}, order);
  TensorType type = {complex ? ComplexFor(precision) : RealFor(precision), input.shape};
  type.shape[axis] = 1;
  View result = builder.NewValue(type, order);
  if (result.empty()) return result;
  fold.source = source.value;
  fold.from = RealFor(input.dtype);
  fold.n = input.shape[axis];
  fold.inner = MultiplySizes(result.strides[axis], complex ? 2 : 1);
  fold.results = MultiplySizes(ElementCount(type.shape), complex ? 2 : 1);
  const bool picks = fold.kind == FoldKind::kLast || fold.kind == FoldKind::kMeanOfLastTwo;
  while (fold.n > kFoldWidth && !picks) {
    Fold level = fold;
    level.to = PartialType(fold, precision);
    level.partials = CeilDiv(fold.n, kFoldWidth);
    level.results = MultiplySizes(fold.results, level.partials);
    level.scale = 1;
    level.target = builder.NewValue({level.to, {level.results}}, {0}).value;
    builder.Add(level);
    fold.source = level.target;
    fold.from = level.to;
    fold.n = level.partials;
  }
  fold.target = result.value;
  fold.to = RealFor(precision);
  builder.Add(fold);
  return result;
}

// The axes to fold, in rising order.
absl::StatusOr<Axes> FoldedAxes(const v1::ReduceOptions& step, const Shape& shape) {
  if (step.axes().empty()) return ResolveAxes(".axis", {AxisOf(step)}, shape);
  if (step.has_axis()) return absl::InvalidArgumentError(" has both axis and axes, but takes one");
  ABSL_ASSIGN_OR_RETURN(Axes axes, ResolveAxes(".axes", step.axes(), shape));
  std::ranges::sort(axes);
  return axes;
}

// `input` with the elements of all `axes` along the last of them, and length 1 on the others. They
// come in row-major order whatever their layout, since that order decides the last bits of a sum.
View Merged(const View& input, const Axes& axes, Builder& builder) {
  if (axes.size() == 1) return input;
  Axes order;
  for (const int axis : input.Order()) {
    if (axis == axes.back()) order.insert(order.end(), axes.begin(), axes.end());
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  View merged = builder.Dense(input, {FloatsFor(input.dtype), input.shape}, order);
  std::int64_t n = 1;
  for (const int axis : axes) n = MultiplySizes(n, std::exchange(merged.shape[axis], 1));
  merged.shape[axes.back()] = n;
  return merged.WithOriginsOf(input, axes);
}

}  // namespace

absl::StatusOr<View> FoldAxis(const View& input, int axis, Reduction reduction, double scale,
                              Dtype precision, Builder& builder) {
  const std::int64_t n = input.shape[axis];
  Fold fold = {.kind = FoldFor(reduction), .scale = scale};
  View value = input;
  if (reduction == Reduction::kMedian) {
    ABSL_ASSIGN_OR_RETURN(const Outputs upper_half, Largest(input, n / 2 + 1, axis, builder));
    value = upper_half.output;
    fold.kind = n % 2 == 1 ? FoldKind::kLast : FoldKind::kMeanOfLastTwo;
  }
  return AddFolds(value, axis, fold, precision, builder)
      .WithOriginsOf(input, {axis})
      .WithoutAxis(axis);
}

absl::StatusOr<View> LowerReduce(const v1::ReduceOptions& step, const View& input,
                                 Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const Axes axes, FoldedAxes(step, input.shape));
  const auto reduction = FromProto<Reduction>(step.reduction());
  const bool mean = reduction == Reduction::kMean;
  if (IsComplex(input.dtype) && !mean && reduction != Reduction::kSum) {
    return absl::InvalidArgumentError(absl::StrCat(".reduction takes real input, but its input is ",
                                                   NameOf(input.dtype),
                                                   "; only MEAN and SUM take that"));
  }
  for (const int axis : axes) {
    if (input.shape[axis] > 0 || reduction == Reduction::kSum) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(".axis ", step.axes().empty() ? AxisOf(step) : axis, " of shape ",
                     ShapeToString(input.shape), " is empty, which only SUM allows"));
  }
  const View merged = Merged(input, axes, builder);
  const double scale = mean ? 1.0 / merged.shape[axes.back()] : 1;
  ABSL_ASSIGN_OR_RETURN(View result,
                        FoldAxis(merged, axes.back(), reduction, scale, input.dtype, builder));
  result = result.WithAxis(axes.back());
  if (step.keep_axes()) return result;
  for (const int axis : std::views::reverse(axes)) result = result.WithoutAxis(axis);
  return result;
}

}  // namespace spectrad
