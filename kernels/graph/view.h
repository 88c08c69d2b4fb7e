#ifndef SPECTRAD_KERNELS_GRAPH_VIEW_H_
#define SPECTRAD_KERNELS_GRAPH_VIEW_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/tensor/shape.h"

namespace spectrad {

// Distinct axes, counted from 0.
using Axes = absl::InlinedVector<int, 8>;

// The axes of a dense tensor, from the slowest in memory to the fastest.
Axes MemoryOrder(int rank, bool column_major);

// For each axis of a value, its origin: the axis of one of the request's tensors that it still is,
// as Rows numbers them. It becomes kNoOrigin once a step works along it, and so mixes its indices.
using Origins = absl::InlinedVector<int, 8>;
inline constexpr int kNoOrigin = -1;

// What a step takes and returns: a tensor that lies, with any strides, inside one value of a graph.
//
// Its axes are numbered as in the request, but may have any order in memory. So slicing costs
// nothing, and a step that had to transpose its input need not transpose its result back.
struct View {
  int value = 0;
  // The number of elements in the whole value.
  std::int64_t value_elements = 0;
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
  View WithOriginsOf(const View& input, const Axes& touched) const;

  // `length` elements of `axis`, from `start` in steps of `step`.
  View Sliced(int axis, std::int64_t start, std::int64_t length, std::int64_t step = 1) const;
  // With a new axis of length 1 at `axis`; without `axis`, which must have length 1.
  View WithAxis(int axis) const;
  View WithoutAxis(int axis) const;
  // With axes of length 1 in front, until it has at least `least`.
  View WithRank(int least) const;
  // Axis i of the result is axis `axes[i]` of this.
  View Transposed(const Axes& axes) const;
  // With the axis `from` at `to`, and the others in their order.
  View WithAxisMoved(int from, int to) const;
};

// The product of the lengths of the axes that come before `axis` in `order`.
std::int64_t CountBefore(int axis, const Shape& shape, const Axes& order);

// The whole of a value, with its axes in `order` from slowest to fastest.
View DenseView(int value, const TensorType& type, const Axes& order);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_VIEW_H_
