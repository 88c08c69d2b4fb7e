// pad, take, scatter, concatenate and overlap_add.

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// Replaces `axis` of the input by the axes `replacement`, and fills in the sizes and the values of
// `take`, except its indices.
View AddTake(Take& take, const View& input, int axis, const Shape& replacement, Builder& builder) {
  const int added = replacement.size();
  const Axes order = input.Order();
  Axes result_order;
  for (const int each : order) {
    if (each != axis) result_order.push_back(each < axis ? each : each + added - 1);
    for (int i = 0; each == axis && i < added; ++i) result_order.push_back(axis + i);
  }
  TensorType type = input.type();
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), replacement.begin(),
                    replacement.end());
  Origins origins = input.origins;
  builder.rows().Spoil(origins[axis]);
  origins.insert(origins.erase(origins.begin() + axis), added, kNoOrigin);
  View result = input.empty() ? builder.Zeros(input, type, result_order)
                              : builder.NewValue(type, result_order);
  result.origins = origins;
  if (input.empty() || result.empty()) return result;

  const View source = builder.Dense(input, input.type(), order);
  take.source = {source.value, source.value_elements};
  take.target = result.value;
  take.element_bytes = BytesOf(input.dtype);
  take.outer = CountBefore(axis, input.shape, order);
  take.n = input.shape[axis];
  take.length = ElementCount(replacement);
  take.inner = source.strides[axis];
  builder.Add(take);
  return result;
}

// Gives `take` its indices into an axis of `length`, and has the request fail if any is beyond it.
absl::Status UseIndices(const View& indices, std::int64_t length, Take& take, Builder& builder) {
  if (!IsInteger(indices.dtype)) {
    return absl::InvalidArgumentError(
        absl::StrCat(".indices is ", NameOf(indices.dtype), ", but must be of integers"));
  }
  if (length == 0 && !indices.empty()) {
    return absl::InvalidArgumentError(
        ".indices has an index out of range, since the axis is empty");
  }
  take.index_dtype = indices.dtype == Dtype::kInt64 ? Dtype::kInt64 : Dtype::kInt32;
  const View dense =
      builder.Dense(builder.Cast(indices, take.index_dtype), {take.index_dtype, indices.shape},
                    MemoryOrder(indices.rank(), false));
  take.indices = {dense.value, dense.value_elements};
  take.out_of_range =
      builder.AddCheck(absl::StrCat(".indices has an index out of range; an axis of ", length,
                                    " takes ", -length, " to ", length - 1));
  return absl::OkStatus();
}

// Ties the other axes of `part` to those of `first`.
absl::Status CheckJoins(const View& part, std::string_view field, View& first, int axis,
                        Builder& builder) {
  Shape others = part.shape;
  if (part.rank() == first.rank()) others[axis] = first.shape[axis];
  if (part.dtype != first.dtype || others != first.shape) {
    return absl::InvalidArgumentError(absl::StrCat(
        field, " is ", NameOf(part.dtype), ShapeToString(part.shape), ", but the input is ",
        NameOf(first.dtype), ShapeToString(first.shape), "; only axis ", axis, " may differ"));
  }
  for (int i = 0; i < first.rank(); ++i) {
    first.origins[i] = builder.rows().Tie(first.origins[i], part.origins[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<View> LowerPad(const v1::PadOptions& step, const View& input, Builder& builder) {
  using v1::PadOptions;
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".before", step.before(), 0));
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".after", step.after(), 0));
  const std::int64_t n = input.shape[axis];
  const std::int64_t length = AddSizes(n, AddSizes(step.before(), step.after()));
  View padded = input.WithOriginsOf(input, {axis});
  padded.shape[axis] = length;
  if (length == n) return padded;
  if (step.mode() <= PadOptions::MODE_ZEROS) {
    Shape rotations(input.rank());
    if (step.before() > 0) rotations[axis] = length - step.before();
    return builder.Dense(input, padded.type(), input.Order(), rotations).WithOriginsOf(padded, {});
  }
  if (n == 0) {
    return absl::InvalidArgumentError(absl::StrCat(".axis ", AxisOf(step), " of shape ",
                                                   ShapeToString(input.shape),
                                                   " is empty, which only ZEROS allows"));
  }
  if (n == 1) {
    padded.strides[axis] = 0;
    return padded;
  }
  static_assert(static_cast<int>(Take::Rule::kEdge) == PadOptions::MODE_EDGE &&
                static_cast<int>(Take::Rule::kWrap) == PadOptions::MODE_WRAP);
  Take take = {.rule = static_cast<Take::Rule>(step.mode()), .before = step.before()};
  return AddTake(take, input, axis, {length}, builder);
}

absl::StatusOr<View> LowerTake(const v1::TakeOptions& step, const View& input, Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  ABSL_ASSIGN_OR_RETURN(const View indices,
                        LowerOperand(step.indices(), ".indices.", builder, Dtype::kInt64));
  const int rank = input.rank() + indices.rank() - 1;
  if (rank > kMaxAxes) return TooManyAxes(" has a result that", rank);
  Take take = {.rule = Take::Rule::kIndices};
  ABSL_RETURN_IF_ERROR(UseIndices(indices, input.shape[axis], take, builder));
  View result = AddTake(take, input, axis, indices.shape, builder);
  std::ranges::copy(indices.origins, result.origins.begin() + axis);
  return result;
}

absl::StatusOr<View> LowerScatter(const v1::ScatterOptions& step, const View& input,
                                  Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  ABSL_ASSIGN_OR_RETURN(const View indices, LowerOperand(step.indices(), ".indices.", builder));
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".length", step.length(), 0));
  const std::int64_t n = input.shape[axis];
  if (indices.shape != Shape{n}) {
    return absl::InvalidArgumentError(
        absl::StrCat(".indices has shape ", ShapeToString(indices.shape), ", but axis ",
                     AxisOf(step), " of shape ", ShapeToString(input.shape), " needs [", n, "]"));
  }
  if (n > std::numeric_limits<std::int32_t>::max()) {
    return absl::ResourceExhaustedError(
        absl::StrCat(".indices has ", n, " elements, but the limit is 2^31 - 1"));
  }
  builder.SpoilAll(indices);
  Take take = {.rule = Take::Rule::kInverse,
               .winners = builder.NewValue({Dtype::kInt32, {step.length()}}, {0}).value};
  ABSL_RETURN_IF_ERROR(UseIndices(indices, step.length(), take, builder));
  return AddTake(take, input, axis, {step.length()}, builder);
}

absl::StatusOr<View> LowerConcatenate(const v1::ConcatenateOptions& step, const View& input,
                                      Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  builder.rows().Spoil(input.origins[axis]);
  std::vector<View> parts = {input.WithOriginsOf(input, {axis})};
  TensorType type = input.type();
  for (int i = 0; i < step.operands_size(); ++i) {
    const std::string field = absl::StrCat(".operands[", i, "]");
    ABSL_ASSIGN_OR_RETURN(View part, LowerOperand(step.operands(i), field + ".", builder));
    ABSL_RETURN_IF_ERROR(CheckJoins(part, field, parts[0], axis, builder));
    type.shape[axis] = AddSizes(type.shape[axis], part.shape[axis]);
    parts.push_back(std::move(part));
  }
  // The longest part is the one most worth leaving as it lies.
  const Axes order =
      std::ranges::max(parts, {}, [&](const View& part) { return part.shape[axis]; }).Order();
  View result = builder.NewValue(type, order).WithOriginsOf(parts[0], {});
  if (result.empty()) return result;
  const std::int64_t inner = result.strides[axis];
  Concatenate whole = {.target = result.value,
                       .element_bytes = BytesOf(type.dtype),
                       .outer = CountBefore(axis, type.shape, order),
                       .width = MultiplySizes(type.shape[axis], inner)};
  for (const View& part : parts) {
    if (part.empty()) continue;
    const View dense = builder.Dense(part, part.type(), order);
    whole.parts.push_back(
        {{dense.value, dense.value_elements}, MultiplySizes(part.shape[axis], inner)});
  }
  builder.Add(std::move(whole));
  return result;
}

absl::StatusOr<View> LowerOverlapAdd(const v1::OverlapAddOptions& step, const View& input,
                                     Builder& builder) {
  if (input.rank() < 2) {
    return absl::InvalidArgumentError(absl::StrCat(
        " takes [..., frames, length], but its input has shape ", ShapeToString(input.shape)));
  }
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".hop", step.hop(), 1));
  const int last = input.rank() - 1;
  const std::int64_t frames = input.shape[last - 1];
  const std::int64_t length = input.shape[last];
  const Axes order = input.OrderEndingWith({last - 1, last});
  TensorType type = {FloatsFor(input.dtype), input.shape};
  const View source = builder.Dense(input, type, order);
  type.shape[last - 1] = 1;
  type.shape[last] =
      std::max<std::int64_t>(0, AddSizes(MultiplySizes(frames - 1, step.hop()), length));
  const View result =
      input.empty() ? builder.Zeros(source, type, order) : builder.NewValue(type, order);
  if (!input.empty()) {
    const int parts = IsComplex(type.dtype) ? 2 : 1;
    builder.Add(OverlapAdd{
        source.value, result.value, RealFor(type.dtype), CountBefore(last - 1, input.shape, order),
        frames, MultiplySizes(length, parts), frames == 1 ? 1 : MultiplySizes(step.hop(), parts)});
  }
  return result.WithOriginsOf(input, {last - 1, last}).WithoutAxis(last - 1);
}

}  // namespace spectrad
