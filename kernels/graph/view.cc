#include "kernels/graph/view.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace spectrad {

Axes MemoryOrder(int rank, bool column_major) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (column_major) std::ranges::reverse(order);
  return order;
}

Axes View::OrderEndingWith(const Axes& last) const {
  Axes order;
  for (int axis = 0; axis < rank(); ++axis) {
    if (std::ranges::count(last, axis) == 0) order.push_back(axis);
  }
  std::ranges::sort(order, {}, [&](int axis) {
    return std::pair(strides[axis] > 0 ? -strides[axis] : strides[axis], axis);
  });
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

View View::WithOriginsOf(const View& input, const Axes& touched) const {
  View result = *this;
  result.origins = input.origins;
  for (const int axis : touched) result.origins[axis] = kNoOrigin;
  result.origins.resize(rank(), kNoOrigin);
  return result;
}

View View::Sliced(int axis, std::int64_t start, std::int64_t length, std::int64_t step) const {
  View result = WithOriginsOf(*this, {axis});
  result.shape[axis] = length;
  if (length > 0) result.offset = AddSizes(offset, MultiplySizes(strides[axis], start));
  if (length > 1) result.strides[axis] = MultiplySizes(strides[axis], step);
  return result;
}

View View::WithAxis(int axis) const {
  View result = *this;
  result.shape.insert(result.shape.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, value_elements);
  result.origins.insert(result.origins.begin() + axis, kNoOrigin);
  return result;
}

View View::WithoutAxis(int axis) const {
  View result = *this;
  result.shape.erase(result.shape.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  result.origins.erase(result.origins.begin() + axis);
  return result;
}

View View::WithRank(int least) const {
  View result = *this;
  while (result.rank() < least) result = result.WithAxis(0);
  return result;
}

View View::Transposed(const Axes& axes) const {
  View result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
    result.origins[axis] = origins[axes[axis]];
  }
  return result;
}

View View::WithAxisMoved(int from, int to) const {
  Axes axes = MemoryOrder(rank(), false);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return Transposed(axes);
}

std::int64_t CountBefore(int axis, const Shape& shape, const Axes& order) {
  std::int64_t count = 1;
  for (int i = 0; order[i] != axis; ++i) count = MultiplySizes(count, shape[order[i]]);
  return count;
}

View DenseView(int value, const TensorType& type, const Axes& order) {
  const int rank = type.shape.size();
  View view = {value, 1, type.dtype, type.shape, Shape(rank), Origins(rank, kNoOrigin)};
  for (const int axis : std::views::reverse(order)) {
    view.strides[axis] = view.value_elements;
    view.value_elements = MultiplySizes(view.value_elements, type.shape[axis]);
  }
  return view;
}

}  // namespace spectrad
