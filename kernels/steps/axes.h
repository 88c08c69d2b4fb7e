// Checks the axis numbers in a request, which may count from the end.

#ifndef SPECTRAD_KERNELS_STEPS_AXES_H_
#define SPECTRAD_KERNELS_STEPS_AXES_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/graph/view.h"

namespace spectrad {

inline constexpr int kMaxAxes = 32;

// Counts `axis` from 0, or says why the request's `field` names no axis of `shape`.
absl::StatusOr<int> ResolveAxis(std::string_view field, int axis, const Shape& shape);

// The same for a list, in which no axis may come twice.
absl::StatusOr<Axes> ResolveAxes(std::string_view field, absl::Span<const int> axes,
                                 const Shape& shape);

// For a step that works on the last axis.
absl::Status NeedAnAxis(const Shape& shape);

absl::Status NeedAtLeast(std::string_view field, std::int64_t number, int least);

absl::Status TooManyAxes(std::string_view what, int count);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_STEPS_AXES_H_
