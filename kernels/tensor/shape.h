// Shapes, and size arithmetic that cannot overflow.
//
// Sizes saturate at kTooLarge, which is above every limit. Code can therefore work out the size of
// any request, and compare it with a limit once, at the end.

#ifndef SPECTRAD_KERNELS_TENSOR_SHAPE_H_
#define SPECTRAD_KERNELS_TENSOR_SHAPE_H_

#include <cstdint>
#include <limits>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

inline constexpr std::int64_t kTooLarge = std::numeric_limits<std::int64_t>::max();

// For sizes, which are never negative.
constexpr std::int64_t AddSizes(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kTooLarge : sum;
}
constexpr std::int64_t MultiplySizes(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kTooLarge : product;
}
constexpr std::int64_t RoundUpSize(std::int64_t size, std::int64_t multiple) {
  return AddSizes(size, (multiple - size % multiple) % multiple);
}

using Shape = absl::InlinedVector<std::int64_t, 4>;

// The product of the lengths: 0 if any is 0, however large the others.
std::int64_t ElementCount(absl::Span<const std::int64_t> shape);

// As in "[4, 8]".
std::string ShapeToString(absl::Span<const std::int64_t> shape);

// A tensor without its elements.
struct TensorType {
  Dtype dtype = Dtype::kFloat64;
  Shape shape = {};

  std::int64_t bytes() const { return MultiplySizes(ElementCount(shape), BytesOf(dtype)); }
  bool operator==(const TensorType&) const = default;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_TENSOR_SHAPE_H_
