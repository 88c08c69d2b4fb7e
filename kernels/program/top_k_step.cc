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
  return resolved;
}

Selection Lower(const TopKStep& resolved, const View& input, Builder& builder) {
  const Axes order = input.OrderEndingWith({resolved.axis});
  Shape shape = input.shape;
  shape[resolved.axis] = resolved.k;
  Selection selection = {builder.NewValue({input.dtype, shape}, order),
                         builder.NewValue({Dtype::kInt64, shape}, order)};
  if (ElementCount(shape) == 0) return selection;
  shape[resolved.axis] = 1;
  builder.Add(Select{.source = builder.Dense(input, {input.dtype, input.shape}, order).buffer,
                     .values = selection.values.buffer,
                     .indices = selection.indices.buffer,
                     .dtype = input.dtype,
                     .count = ElementCount(shape),
                     .n = input.shape[resolved.axis],
                     .k = resolved.k,
                     .smallest = resolved.smallest,
                     .sorted = !resolved.unsorted});
  return selection;
}

}  // namespace spectrad
