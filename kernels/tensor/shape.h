// Shapes, and the types of tensors. Sizes saturate at kTooLarge, as in sizes.h, so a shape that a
// client sent can be measured before it is checked.

#ifndef SPECTRAD_KERNELS_TENSOR_SHAPE_H_
#define SPECTRAD_KERNELS_TENSOR_SHAPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "kernels/tensor/dtype.h"
#include "kernels/tensor/sizes.h"

namespace spectrad {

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
