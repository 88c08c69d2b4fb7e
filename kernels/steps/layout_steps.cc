// shift, slice and reshape.

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// The step's shape with its -1 filled in.
absl::StatusOr<Shape> ShapeOf(const v1::ReshapeOptions& step, const Shape& from) {
  Shape shape(step.shape().begin(), step.shape().end());
  if (shape.size() > kMaxAxes) return TooManyAxes(".shape", shape.size());
  const auto invalid = [&](const auto&... reason) {
    return absl::InvalidArgumentError(
        absl::StrCat(".shape is ", ShapeToString(step.shape()), ", but ", reason...));
  };
  auto* const unknown = std::ranges::find(shape, -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::ranges::any_of(shape, [](std::int64_t length) { return length < 0; })) {
    return invalid("only one length may be -1, and no other negative");
  }
  const std::int64_t elements = ElementCount(from);
  if (elements == kTooLarge) {
    return absl::ResourceExhaustedError(" has an input over the limit of 2^63 elements");
  }
  if (unknown != shape.end()) {
    if (ElementCount(shape) == 0) return invalid("-1 is ambiguous beside a 0");
    *unknown = elements / ElementCount(shape);
  }
  if (ElementCount(shape) == elements) return shape;
  return invalid("its input of shape ", ShapeToString(from), " has ", elements, " elements");
}

}  // namespace

absl::StatusOr<View> LowerShift(const v1::ShiftOptions& step, const View& input, Builder& builder) {
  const Axes named = step.axes().empty() ? Axes{-1} : Axes(step.axes().begin(), step.axes().end());
  ABSL_ASSIGN_OR_RETURN(const Axes axes, ResolveAxes(".axes", named, input.shape));
  Shape rotations(input.rank());
  for (const int axis : axes) {
    const std::int64_t n = input.shape[axis];
    if (n > 1) rotations[axis] = step.inverse() ? n / 2 : n - n / 2;
  }
  return builder.Dense(input, input.type(), input.Order(), rotations).WithOriginsOf(input, axes);
}

absl::StatusOr<View> LowerSlice(const v1::SliceOptions& slice, const View& input) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(slice), input.shape));
  const std::int64_t step = slice.has_step() ? slice.step() : 1;
  if (step == 0) return absl::InvalidArgumentError(".step is 0, but must not be");
  const std::int64_t n = input.shape[axis];
  const bool forward = step > 0;
  // Going backward, the bounds run from n - 1 down to -1.
  const std::int64_t low = forward ? 0 : -1;
  const std::int64_t high = low + n;
  const auto bound = [&](std::int64_t index) {
    return std::clamp(index < 0 ? index + n : index, low, high);
  };
  const std::int64_t start = slice.has_start() ? bound(slice.start()) : forward ? low : high;
  const std::int64_t stop = slice.has_stop() ? bound(slice.stop()) : forward ? high : low;
  const bool any = forward ? stop > start : stop < start;
  return input.Sliced(axis, start, any ? (stop - start - (forward ? 1 : -1)) / step + 1 : 0, step);
}

absl::StatusOr<View> LowerReshape(const v1::ReshapeOptions& step, const View& input,
                                  Builder& builder) {
  const Shape from = builder.rows().WholeShape(input);
  ABSL_ASSIGN_OR_RETURN(Shape shape, ShapeOf(step, from));
  // Axes that stay as they are, at either end, keep their origins.
  const int rank = shape.size();
  const int most = std::min(rank, input.rank());
  Origins origins(rank, kNoOrigin);
  int leading = 0;
  for (; leading < most && shape[leading] == from[leading]; ++leading) {
    origins[leading] = input.origins[leading];
  }
  for (int i = 1; leading + i <= most && shape[rank - i] == from[input.rank() - i]; ++i) {
    origins[rank - i] = input.origins[input.rank() - i];
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (origins[axis] != kNoOrigin) builder.rows().Tie({&step, axis}, origins[axis]);
    if (builder.rows().IsChosen(origins[axis])) shape[axis] = 1;
  }
  const View dense = builder.Dense(input, input.type(), MemoryOrder(input.rank(), false));
  View result = DenseView(dense.value, {input.dtype, shape}, MemoryOrder(rank, false));
  result.origins = origins;
  return result;
}

}  // namespace spectrad
