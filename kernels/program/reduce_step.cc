#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/program/lowering.h"

namespace spectrad {
namespace {

// Each level of a fold leaves one element for this many, so rounding errors grow with log n.
constexpr std::int64_t kFoldWidth = 32;

// One level. Complex elements are folded as pairs of reals.
View AddFold(const View& input, int axis, Fold fold, Dtype precision, Builder& builder) {
  const Axes order = input.Order();
  const bool complex = IsComplex(input.dtype);
  const View source = builder.Dense(
      input, {complex ? ComplexFor(input.dtype) : RealFor(input.dtype), input.shape}, order);
  TensorType type = {complex ? ComplexFor(precision) : RealFor(precision), input.shape};
  type.shape[axis] = fold.lanes;
  View result = builder.NewValue(type, order);
  fold.source = source.buffer;
  fold.target = result.buffer;
  fold.from = RealFor(input.dtype);
  fold.to = RealFor(precision);
  fold.n = input.shape[axis];
  fold.inner = MultiplySizes(result.strides[axis], complex ? 2 : 1);
  fold.results = MultiplySizes(ElementCount(type.shape), complex ? 2 : 1);
  if (!result.empty()) builder.Add(fold);
  return result;
}

}  // namespace

absl::StatusOr<View> FoldAxis(const View& input, int axis, Reduction reduction, double scale,
                              Dtype precision, Builder& builder) {
  const std::int64_t n = input.shape[axis];
  Fold fold = {.kind = FoldFor(reduction)};
  View value = input;
  if (reduction == Reduction::kMedian) {
    ABSL_ASSIGN_OR_RETURN(const Outputs upper_half,
                          Lower(TopKStep{n / 2 + 1, axis}, input, builder));
    value = upper_half.output;
    fold.kind = n % 2 == 1 ? Fold::Kind::kLast : Fold::Kind::kMeanOfLastTwo;
  } else {
    while (value.shape[axis] > kFoldWidth) {
      fold.lanes = CeilDiv(value.shape[axis], kFoldWidth);
      // Partial sums are in double precision, so that a mean within range cannot overflow.
      value = AddFold(value, axis, fold,
                      fold.kind == Fold::Kind::kSum ? Dtype::kFloat64 : value.dtype, builder);
    }
  }
  fold.lanes = 1;
  fold.scale = scale;
  return AddFold(value, axis, fold, precision, builder).From(input, {axis}).WithoutAxis(axis);
}

absl::StatusOr<View> Lower(const ReduceStep& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", step.axis, input.shape));
  const bool mean = step.reduction == Reduction::kMean;
  if (IsComplex(input.dtype) && !mean && step.reduction != Reduction::kSum) {
    return absl::InvalidArgumentError(absl::StrCat(".reduction takes real input, but its input is ",
                                                   NameOf(input.dtype),
                                                   "; only MEAN and SUM take that"));
  }
  const std::int64_t n = input.shape[axis];
  if (n == 0 && step.reduction != Reduction::kSum) {
    return absl::InvalidArgumentError(absl::StrCat(".axis ", step.axis, " of shape ",
                                                   ShapeToString(input.shape),
                                                   " is empty, which only SUM allows"));
  }
  return FoldAxis(input, axis, step.reduction, mean ? 1.0 / n : 1, input.dtype, builder);
}

}  // namespace spectrad
