#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {

absl::StatusOr<Outputs> Largest(const View& input, std::int64_t k, int axis, Builder& builder) {
  v1::TopKOptions options;
  options.set_k(k);
  options.set_axis(axis);
  return LowerTopK(options, input, builder);
}

absl::StatusOr<Outputs> LowerTopK(const v1::TopKOptions& step, const View& input,
                                  Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  const std::int64_t n = input.shape[axis];
  if (step.k() < 0) {
    return absl::InvalidArgumentError(absl::StrCat(".k is ", step.k(), ", but must be at least 0"));
  }
  if (step.k() > n) {
    return absl::InvalidArgumentError(absl::StrCat(".k is ", step.k(), ", but axis ", AxisOf(step),
                                                   " of shape ", ShapeToString(input.shape),
                                                   " has ", n, " elements"));
  }
  // Short runs are read where they lie; long ones are worth a transpose.
  const Axes order = input.OrderEndingWith(n <= Select::kMaxStridedLength ? Axes{} : Axes{axis});
  Shape shape = input.shape;
  shape[axis] = step.k();
  const View values = builder.NewValue({input.dtype, shape}, order).WithOriginsOf(input, {axis});
  const View indices = builder.NewValue({Dtype::kInt64, shape}, order).WithOriginsOf(input, {axis});
  if (values.empty()) return Outputs{values, indices};
  if (n > Select::kMaxLength) {
    return absl::ResourceExhaustedError(
        absl::StrCat(" selects from ", n, " elements, but the limit is 2^31"));
  }
  shape[axis] = 1;
  builder.Add(Select{.source = builder.Dense(input, input.type(), order).value,
                     .values = values.value,
                     .indices = indices.value,
                     .dtype = input.dtype,
                     .count = ElementCount(shape),
                     .n = n,
                     .k = step.k(),
                     .smallest = step.smallest(),
                     .sorted = !step.unsorted(),
                     .inner = values.strides[axis]});
  return Outputs{values, indices};
}

}  // namespace spectrad
