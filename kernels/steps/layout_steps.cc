// shift, slice, reshape, transpose and frames. Most of them only make another view.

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

// For each axis of `to`, the axis of `from` that a reshape leaves as it is, or -1. Those two have
// the same length, and as many elements before them.
Axes UnchangedAxes(const Shape& from, const Shape& to) {
  Axes unchanged(to.size(), -1);
  std::int64_t before_from = 1;
  std::int64_t before_to = 1;
  for (int i = 0, j = 0; i < from.size() && j < to.size();) {
    if (from[i] == 1) {
      ++i;
    } else if (before_from == before_to && from[i] == to[j]) {
      unchanged[j] = i;
      before_from = before_to = MultiplySizes(before_to, to[j]);
      ++i;
      ++j;
    } else if (to[j] == 1 || before_to < before_from) {
      before_to = MultiplySizes(before_to, to[j++]);
    } else {
      before_from = MultiplySizes(before_from, from[i++]);
    }
  }
  return unchanged;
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
  const int rank = shape.size();
  const Axes unchanged = UnchangedAxes(from, shape);
  Origins origins(rank, kNoOrigin);
  // If only axes of length 1 come or go, the elements can stay where they are.
  View result = input;
  result.strides.assign(rank, input.value_elements);
  bool moves = false;
  for (int axis = 0; axis < rank; ++axis) {
    moves |= unchanged[axis] < 0 && shape[axis] != 1;
    if (unchanged[axis] < 0) continue;
    result.strides[axis] = input.strides[unchanged[axis]];
    origins[axis] = input.origins[unchanged[axis]];
    if (origins[axis] != kNoOrigin) builder.rows().Tie({&step, axis}, origins[axis]);
    if (builder.rows().IsChosen(origins[axis])) shape[axis] = 1;
  }
  result.shape = shape;
  if (moves) {
    const View dense = builder.Dense(input, input.type(), MemoryOrder(input.rank(), false));
    result = DenseView(dense.value, result.type(), MemoryOrder(rank, false));
  }
  result.origins = origins;
  return result;
}

absl::StatusOr<View> LowerTranspose(const v1::TransposeOptions& step, const View& input) {
  if (step.axes().empty())
    return input.Transposed(MemoryOrder(input.rank(), /*column_major=*/true));
  if (step.axes_size() != input.rank()) {
    return absl::InvalidArgumentError(
        absl::StrCat(".axes has ", step.axes_size(), " entries, but shape ",
                     ShapeToString(input.shape), " has ", input.rank(), " axes"));
  }
  ABSL_ASSIGN_OR_RETURN(const Axes axes, ResolveAxes(".axes", step.axes(), input.shape));
  return input.Transposed(axes);
}

absl::StatusOr<View> LowerFrames(const v1::FramesOptions& step, const View& input) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  const std::int64_t hop = step.hop() != 0 ? step.hop() : 1;
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".length", step.length(), 1));
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".hop", hop, 1));
  if (input.rank() == kMaxAxes) return TooManyAxes(" has a result that", kMaxAxes + 1);
  const std::int64_t spare = input.shape[axis] - step.length();
  View frames = input.Sliced(axis, 0, spare < 0 ? 0 : spare / hop + 1, hop).WithAxis(input.rank());
  frames.shape.back() = step.length();
  frames.strides.back() = input.strides[axis];
  return frames;
}

}  // namespace spectrad
