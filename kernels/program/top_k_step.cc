#include "kernels/program/top_k_step.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad {

absl::StatusOr<TopKStep> Resolve(const TopKStep& step, const TensorType& input) {
  TopKStep resolved = step;
  ABSL_ASSIGN_OR_RETURN(resolved.axis, ResolveAxis("axis", step.axis, input.shape));
  if (step.k < 0) {
    return absl::InvalidArgumentError(absl::StrCat("k is ", step.k, ", but must be at least 0"));
  }
  if (step.k > input.shape[resolved.axis]) {
    return absl::InvalidArgumentError(
        absl::StrCat("k is ", step.k, ", but axis ", step.axis, " of shape ",
                     ShapeToString(input.shape), " has ", input.shape[resolved.axis], " elements"));
  }
  if (input.shape[resolved.axis] > Select::kMaxLength && step.k > 0 && input.bytes() > 0) {
    return absl::ResourceExhaustedError(absl::StrCat("axis ", step.axis, " of shape ",
                                                     ShapeToString(input.shape),
                                                     " is longer than the limit of 2^31 elements"));
  }
  return resolved;
}

Selection Lower(const TopKStep& resolved, const View& input, Builder& builder) {
  // Short runs are read where they lie; long ones are worth a transpose.
  const bool strided = input.shape[resolved.axis] <= Select::kMaxStridedLength;
  const Axes order = input.OrderEndingWith(strided ? Axes{} : Axes{resolved.axis});
  Shape shape = input.shape;
  shape[resolved.axis] = resolved.k;
  Selection selection = {builder.NewValue({input.dtype, shape}, order),
                         builder.NewValue({Dtype::kInt64, shape}, order)};
  if (ElementCount(shape) == 0) return selection;
  shape[resolved.axis] = 1;
  const std::int64_t inner = selection.values.strides[resolved.axis];
  builder.Add(Select{.source = builder.Dense(input, {input.dtype, input.shape}, order).buffer,
                     .values = selection.values.buffer,
                     .indices = selection.indices.buffer,
                     .dtype = input.dtype,
                     .count = ElementCount(shape),
                     .n = input.shape[resolved.axis],
                     .k = resolved.k,
                     .smallest = resolved.smallest,
                     .sorted = !resolved.unsorted,
                     .inner = inner});
  return selection;
}

}  // namespace spectrad
