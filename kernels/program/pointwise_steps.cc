// elementwise, make_complex and multiply.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/program/lowering.h"

namespace spectrad {
namespace {

View WithRank(View view, int rank) {
  while (view.rank() < rank) view = view.WithAxis(0);
  return view;
}

absl::StatusOr<View> LowerCombine(bool joins, const View& input, const View& operand,
                                  Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(Broadcast both, BroadcastTogether(input, operand, builder));
  if (joins) both.type.dtype = ComplexFor(both.type.dtype);
  View result = builder.NewValue(both.type, both.order);
  result.origins = both.origins;
  both.combine.target = result.buffer;
  both.combine.joins = joins;
  if (!result.empty()) builder.Add(std::move(both.combine));
  return result;
}

}  // namespace

absl::StatusOr<Broadcast> BroadcastTogether(const View& input, const View& operand,
                                            Builder& builder) {
  const bool double_precision = IsDoublePrecision(input.dtype) || IsDoublePrecision(operand.dtype);
  const int rank = std::max(input.rank(), operand.rank());
  View a = WithRank(builder.InPrecision(input, double_precision), rank);
  View b = WithRank(builder.InPrecision(operand, double_precision), rank);
  Shape shape = a.shape;
  Origins origins = a.origins;
  for (int axis = 0; axis < rank; ++axis) {
    if (b.shape[axis] == 1) continue;
    if (a.shape[axis] != 1 && a.shape[axis] != b.shape[axis]) {
      return absl::InvalidArgumentError(
          absl::StrCat(" has an operand of shape ", ShapeToString(operand.shape),
                       ", which does not broadcast with shape ", ShapeToString(input.shape)));
    }
    shape[axis] = b.shape[axis];
    if (a.shape[axis] == 1 || b.origins[axis] == kNoOrigin) origins[axis] = kNoOrigin;
    if (origins[axis] != kNoOrigin && origins[axis] != b.origins[axis]) {
      builder.rows().Tie(b.origins[axis], origins[axis]);
    }
  }

  const Axes order = shape == a.shape   ? a.Order()
                     : shape == b.shape ? b.Order()
                                        : MemoryOrder(rank, false);
  const bool swapped = IsComplex(b.dtype) && !IsComplex(a.dtype);
  if (swapped) std::swap(a, b);
  Combine combine = {.first = {a.buffer, a.dtype, a.buffer_elements, a.offset},
                     .second = {b.buffer, b.dtype, b.buffer_elements, b.offset}};
  for (const int axis : order) {
    AppendAxis({shape[axis], a.shape[axis] == 1 ? 0 : a.strides[axis],
                b.shape[axis] == 1 ? 0 : b.strides[axis]},
               combine.axes);
  }
  return Broadcast{std::move(combine), swapped, {a.dtype, shape}, order, origins};
}

absl::StatusOr<View> Lower(const ElementwiseStep& step, const View& input, Builder& builder) {
  const Function function = step.function;
  const bool complex = IsComplex(input.dtype);
  if (complex && function == Function::kDecibels) {
    return absl::InvalidArgumentError(
        absl::StrCat(" is DECIBELS, which takes a real power, but its input is ",
                     NameOf(input.dtype), "; apply POWER first"));
  }
  const Axes order = input.Order();
  const Dtype floats = FloatsFor(input.dtype);
  View source = builder.Dense(input, {floats, input.shape}, order);
  if (!complex && (function == Function::kConj || function == Function::kReal)) return source;
  const bool keeps_type = function == Function::kConj || function == Function::kUnit;
  const View result = builder.NewValue({keeps_type ? floats : RealFor(floats), input.shape}, order);
  if (!result.empty()) {
    builder.Add(Pointwise{source.buffer, result.buffer, floats, result.dtype, function,
                          ElementCount(input.shape)});
  }
  return result.From(input, {});
}

absl::StatusOr<View> LowerMakeComplex(const View& real, const View& imaginary, Builder& builder) {
  if (IsComplex(real.dtype) || IsComplex(imaginary.dtype)) {
    return absl::InvalidArgumentError(absl::StrCat(" takes real parts, but its input is ",
                                                   NameOf(real.dtype), " and its operand ",
                                                   NameOf(imaginary.dtype)));
  }
  return LowerCombine(/*joins=*/true, real, imaginary, builder);
}

absl::StatusOr<View> LowerMultiply(const View& input, const View& factor, Builder& builder) {
  return LowerCombine(/*joins=*/false, input, factor, builder);
}

}  // namespace spectrad
