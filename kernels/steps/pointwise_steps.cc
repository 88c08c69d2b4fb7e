// elementwise, make_complex, multiply, binary, where and cast. Each is one Map.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// The arithmetic of two arguments. With `keeps_integers` it may be int64.
Dtype ArithmeticOf(Dtype a, Dtype b, bool keeps_integers) {
  const auto is_whole = [](Dtype dtype) { return dtype == Dtype::kInt64 || dtype == Dtype::kBool; };
  if (keeps_integers && is_whole(a) && is_whole(b) && (a == Dtype::kInt64 || b == Dtype::kInt64)) {
    return Dtype::kInt64;
  }
  return RealFor(IsDoublePrecision(a) ? a : b);
}

Dtype ResultOf(Function function, Dtype arithmetic, bool from_complex) {
  if (GivesTruth(function)) return Dtype::kBool;
  return GivesComplex(function, from_complex) ? ComplexFor(arithmetic) : arithmetic;
}

// `operation` of the input and the operand. Its `complex` is filled in here.
absl::StatusOr<View> OfTwo(Operation operation, const View& input, const View& operand,
                           bool keeps_integers, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const Broadcast both, BroadcastTogether({input, operand}, builder));
  operation.complex = IsComplex(input.dtype);
  const Dtype arithmetic = ArithmeticOf(input.dtype, operand.dtype, keeps_integers);
  const bool complex = operation.complex || IsComplex(operand.dtype);
  return builder.AddMap(both, {operation}, arithmetic,
                        ResultOf(operation.function, arithmetic, complex));
}

bool TakesComplex(Function function) {
  return function <= Function::kRaise || function == Function::kEqual ||
         function == Function::kNotEqual;
}

absl::Status NeedReal(std::string_view what, const View& input, const View& operand) {
  if (!IsComplex(input.dtype) && !IsComplex(operand.dtype)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, ", but its input is ", NameOf(input.dtype),
                                                 " and its operand ", NameOf(operand.dtype)));
}

}  // namespace

absl::StatusOr<Broadcast> BroadcastTogether(std::vector<View> views, Builder& builder) {
  const int rank = std::ranges::max(views, {}, &View::rank).rank();
  Broadcast all = {{}, Shape(rank, 1), MemoryOrder(rank, false), Origins(rank, kNoOrigin)};
  // Whether any view so far is not broadcast along each axis.
  std::vector<bool> taken(rank);
  int rank_so_far = 0;
  for (const View& given : views) {
    const Shape so_far(all.shape.end() - rank_so_far, all.shape.end());
    rank_so_far = std::max(rank_so_far, given.rank());
    const View& view = all.views.emplace_back(given.WithRank(rank));
    for (int axis = 0; axis < rank; ++axis) {
      if (builder.Broadcasts(view, axis)) continue;
      if (taken[axis] && all.shape[axis] != view.shape[axis]) {
        return absl::InvalidArgumentError(
            absl::StrCat(" has an operand of shape ", ShapeToString(given.shape),
                         ", which does not broadcast with shape ", ShapeToString(so_far)));
      }
      const int origin = view.origins[axis];
      all.origins[axis] = taken[axis] ? builder.rows().Tie(all.origins[axis], origin) : origin;
      all.shape[axis] = view.shape[axis];
      taken[axis] = true;
    }
  }
  const auto whole = std::ranges::find(all.views, all.shape, &View::shape);
  if (whole != all.views.end()) all.order = whole->Order();
  return all;
}

absl::StatusOr<View> Product(const View& input, const View& factor, Builder& builder) {
  return OfTwo({Function::kMultiply}, input, factor, /*keeps_integers=*/false, builder);
}

absl::StatusOr<View> ComplexOf(const View& real, const View& imaginary, Builder& builder) {
  return OfTwo({Function::kMakeComplex}, real, imaginary, /*keeps_integers=*/false, builder);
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
  if (complex && function == Function::kFloor) {
    return absl::InvalidArgumentError(
        absl::StrCat(" is FLOOR, which takes real input, but its input is ", NameOf(input.dtype)));
  }
  const Dtype real = RealFor(input.dtype);
  if (!complex && (function == Function::kConj || function == Function::kReal)) {
    return builder.Cast(input, real);
  }
  return builder.AddMap(Broadcast::Of(input), {{function, complex}}, real,
                        ResultOf(function, real, complex));
}

absl::StatusOr<View> LowerMakeComplex(const v1::Operand& step, const View& real, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View imaginary,
                        LowerOperand(step, ".", builder, RealFor(real.dtype)));
  ABSL_RETURN_IF_ERROR(NeedReal(" takes real parts", real, imaginary));
  return ComplexOf(real, imaginary, builder);
}

absl::StatusOr<View> LowerMultiply(const v1::Operand& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View factor, LowerOperand(step, ".", builder, RealFor(input.dtype)));
  return Product(input, factor, builder);
}

absl::StatusOr<View> LowerBinary(const v1::BinaryOptions& step, const View& input,
                                 Builder& builder) {
  if (step.function() == v1::BinaryOptions::FUNCTION_UNSPECIFIED) {
    return absl::InvalidArgumentError(".function is unspecified, but must name a function");
  }
  const auto function = FromProto<Function>(static_cast<int>(Function::kAdd) + step.function());
  ABSL_ASSIGN_OR_RETURN(const View operand,
                        LowerOperand(step.operand(), ".operand.", builder, input.dtype));
  if (!TakesComplex(function)) {
    const std::string_view name = v1::BinaryOptions::Function_Name(step.function());
    ABSL_RETURN_IF_ERROR(NeedReal(absl::StrCat(".function is ", name, ", which takes real numbers"),
                                  input, operand));
  }
  const bool keeps_integers = function != Function::kDivide && function != Function::kRaise;
  return OfTwo({.function = function, .swap = step.swap()}, input, operand, keeps_integers,
               builder);
}

absl::StatusOr<View> LowerWhere(const v1::WhereOptions& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View condition,
                        LowerOperand(step.condition(), ".condition.", builder));
  ABSL_ASSIGN_OR_RETURN(const View otherwise,
                        LowerOperand(step.otherwise(), ".otherwise.", builder, input.dtype));
  if (condition.dtype != Dtype::kBool) {
    return absl::InvalidArgumentError(absl::StrCat(".condition is ", NameOf(condition.dtype),
                                                   ", but must be bool; compare it, or cast it"));
  }
  ABSL_ASSIGN_OR_RETURN(const Broadcast all,
                        BroadcastTogether({input, condition, otherwise}, builder));
  const Dtype arithmetic = ArithmeticOf(input.dtype, otherwise.dtype, /*keeps_integers=*/true);
  const bool complex = IsComplex(input.dtype) || IsComplex(otherwise.dtype);
  const bool truth = input.dtype == Dtype::kBool && otherwise.dtype == Dtype::kBool;
  return builder.AddMap(all, {{Function::kWhere, IsComplex(input.dtype)}}, arithmetic,
                        truth ? Dtype::kBool : ResultOf(Function::kWhere, arithmetic, complex));
}

absl::StatusOr<View> LowerCast(const v1::CastOptions& step, const View& input, Builder& builder) {
  if (step.dtype() == v1::DTYPE_UNSPECIFIED) {
    return absl::InvalidArgumentError(".dtype is unspecified, but must name a type");
  }
  const auto to = static_cast<Dtype>(step.dtype());
  if (to == Dtype::kBfloat16 || (IsComplex(to) && IsInteger(PartOf(to)))) {
    return absl::InvalidArgumentError(
        absl::StrCat(".dtype is ", NameOf(to), ", which is only a type for inputs"));
  }
  if (IsComplex(input.dtype) && !IsComplex(to) && to != Dtype::kBool) {
    return absl::InvalidArgumentError(absl::StrCat(".dtype is ", NameOf(to), ", but its input is ",
                                                   NameOf(input.dtype),
                                                   "; apply REAL or ABS first"));
  }
  return builder.Cast(input, to);
}

}  // namespace spectrad
