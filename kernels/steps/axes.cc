#include "kernels/steps/axes.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace spectrad {

absl::StatusOr<int> ResolveAxis(std::string_view field, int axis, const Shape& shape) {
  const int rank = shape.size();
  if (rank == 0) return NeedAnAxis(shape);
  if (axis < -rank || axis >= rank) {
    return absl::InvalidArgumentError(absl::StrCat(field, " names axis ", axis, ", but shape ",
                                                   ShapeToString(shape), " has axes ", -rank,
                                                   " to ", rank - 1));
  }
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<Axes> ResolveAxes(std::string_view field, absl::Span<const int> axes,
                                 const Shape& shape) {
  if (axes.size() > kMaxAxes) {
    return absl::InvalidArgumentError(absl::StrCat(field, " has ", axes.size(),
                                                   " entries, but shape ", ShapeToString(shape),
                                                   " has ", shape.size(), " axes"));
  }
  Axes resolved;
  for (const int axis : axes) {
    ABSL_ASSIGN_OR_RETURN(const int index, ResolveAxis(field, axis, shape));
    if (std::ranges::count(resolved, index) > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(field, " is [", absl::StrJoin(axes, ", "), "], which names axis ", index,
                       " of shape ", ShapeToString(shape), " twice; axes must be distinct"));
    }
    resolved.push_back(index);
  }
  return resolved;
}

absl::Status NeedAnAxis(const Shape& shape) {
  return shape.empty() ? absl::InvalidArgumentError(" needs an axis, but its input is a scalar")
                       : absl::OkStatus();
}

absl::Status NeedAtLeast(std::string_view field, std::int64_t number, int least) {
  if (number >= least) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " is ", number, ", but must be at least ", least));
}

absl::Status TooManyAxes(std::string_view what, int count) {
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " has ", count, " axes, but the limit is ", kMaxAxes));
}

}  // namespace spectrad
