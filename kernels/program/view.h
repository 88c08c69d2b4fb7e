#ifndef SPECTRAD_KERNELS_PROGRAM_VIEW_H_
#define SPECTRAD_KERNELS_PROGRAM_VIEW_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/program/axes.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

// For each axis, the number of the input's axis that it still is, or kNoOrigin. An axis keeps its
// origin only while each index along it is worked on by itself, so such axes can become rows.
using Origins = absl::InlinedVector<int, 8>;
inline constexpr int kNoOrigin = -1;

// A tensor inside one row of a buffer. Its axes are the request's, in any order in memory, so a
// step that needs an axis last leaves it there, and only the next step's needs move it again.
struct View {
  int buffer = 0;
  // The length of the buffer's rows.
  std::int64_t buffer_elements = 0;
  Dtype dtype = Dtype::kFloat32;
  Shape shape = {};
  Shape strides = {};
  Origins origins = {};
  std::int64_t offset = 0;

  int rank() const { return shape.size(); }
  bool empty() const { return ElementCount(shape) == 0; }
  TensorType type() const { return {dtype, shape}; }

  // All axes from slowest to fastest, but with `last` moved to the end in the order given.
  Axes OrderEndingWith(const Axes& last) const;
  Axes Order() const { return OrderEndingWith({}); }

  // This view with the origins of the first axes of `input`, less those of the `touched` axes.
  View From(const View& input, const Axes& touched) const;

  // `length` elements of `axis`, from `start` in steps of `step`.
  View Sliced(int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) const;
  // With a new axis of length 1 at `axis`; without `axis`, which must have length 1.
  View WithAxis(int axis) const;
  View WithoutAxis(int axis) const;
};

// The whole of a buffer, with its axes in `order` from slowest to fastest.
View DenseView(int buffer, const TensorType& type, const Axes& order);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_VIEW_H_
