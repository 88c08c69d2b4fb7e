#include "kernels/tensor/shape.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace spectrad {

std::int64_t ElementCount(absl::Span<const std::int64_t> shape) {
  std::int64_t count = 1;
  for (const std::int64_t length : shape) count = MultiplySizes(count, length);
  return count;
}

std::string ShapeToString(absl::Span<const std::int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace spectrad
