// elementwise, make_complex and multiply.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

View WithRank(View view, int rank) {
  while (view.rank() < rank) view = view.WithAxis(0);
  return view;
}

absl::StatusOr<View> LowerCombine(bool makes_complex, const View& input, const View& operand,
                                  Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(Broadcast both, BroadcastTogether(input, operand, builder));
  if (makes_complex) both.type.dtype = ComplexFor(both.type.dtype);
  View result = builder.NewValue(both.type, both.order);
  result.origins = both.origins;
  both.combine.target = result.value;
  both.combine.makes_complex = makes_complex;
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
    // A chosen row axis has length 1 in this lowering, but is not broadcast.
    const auto is_broadcast = [&](const View& view) {
      return view.shape[axis] == 1 && !builder.rows().IsChosen(view.origins[axis]);
    };
    if (is_broadcast(b)) continue;
    if (!is_broadcast(a) && a.shape[axis] != b.shape[axis]) {
      return absl::InvalidArgumentError(
          absl::StrCat(" has an operand of shape ", ShapeToString(operand.shape),
                       ", which does not broadcast with shape ", ShapeToString(input.shape)));
    }
    shape[axis] = b.shape[axis];
    if (is_broadcast(a) || b.origins[axis] == kNoOrigin) origins[axis] = b.origins[axis];
    if (origins[axis] != kNoOrigin && origins[axis] != b.origins[axis]) {
      builder.rows().Tie(b.origins[axis], origins[axis]);
    }
  }

  const Axes order = shape == a.shape   ? a.Order()
                     : shape == b.shape ? b.Order()
                                        : MemoryOrder(rank, false);
  const bool swapped = IsComplex(b.dtype) && !IsComplex(a.dtype);
  if (swapped) std::swap(a, b);
  Combine combine = {.first = {a.value, a.dtype, a.value_elements, a.offset},
                     .second = {b.value, b.dtype, b.value_elements, b.offset}};
  for (const int axis : order) {
    AppendAxis({shape[axis], a.shape[axis] == 1 ? 0 : a.strides[axis],
                b.shape[axis] == 1 ? 0 : b.strides[axis]},
               combine.axes);
  }
  return Broadcast{std::move(combine), swapped, {a.dtype, shape}, order, origins};
}

absl::StatusOr<View> LowerElementwise(v1::Elementwise step, const View& input, Builder& builder) {
  if (step == v1::ELEMENTWISE_UNSPECIFIED) {
    return absl::InvalidArgumentError(" is unspecified, but must name a function");
  }
  const auto function = FromProto<Function>(step);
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
    builder.Add(Pointwise{source.value, result.value, floats, result.dtype, function,
                          ElementCount(input.shape)});
  }
  return result.WithOriginsOf(input, {});
}

absl::StatusOr<View> LowerMakeComplex(const v1::Operand& step, const View& real, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View imaginary, LowerOperand(step, ".", builder));
  if (IsComplex(real.dtype) || IsComplex(imaginary.dtype)) {
    return absl::InvalidArgumentError(absl::StrCat(" takes real parts, but its input is ",
                                                   NameOf(real.dtype), " and its operand ",
                                                   NameOf(imaginary.dtype)));
  }
  return LowerCombine(/*makes_complex=*/true, real, imaginary, builder);
}

absl::StatusOr<View> LowerMultiply(const v1::Operand& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View factor, LowerOperand(step, ".", builder));
  return Product(input, factor, builder);
}

absl::StatusOr<View> Product(const View& input, const View& factor, Builder& builder) {
  return LowerCombine(/*makes_complex=*/false, input, factor, builder);
}

}  // namespace spectrad
