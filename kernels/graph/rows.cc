#include "kernels/graph/rows.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace spectrad {

TensorType Rows::AddTensor(ShapedMessage message, TensorType type, bool column_major,
                           Origins& origins) {
  const int rank = type.shape.size();
  auto tensor = std::ranges::find(tensors_, message, &Tensor::message);
  if (tensor == tensors_.end()) {
    tensor = tensors_.insert(tensor, {message, type, column_major, static_cast<int>(axes_.size())});
    for (int axis = 0; axis < rank; ++axis) axes_.push_back({type.shape[axis], {{message, axis}}});
    for (const int axis : MemoryOrder(rank, column_major)) {
      if (type.shape[axis] != 1) tensor->order.push_back(tensor->first_origin + axis);
    }
  }
  origins.resize(rank);
  for (int axis = 0; axis < rank; ++axis) {
    origins[axis] = tensor->first_origin + axis;
    if (IsChosen(origins[axis])) type.shape[axis] = 1;
  }
  return type;
}

int Rows::Tie(int first, int second) {
  if (first == kNoOrigin || second == kNoOrigin) {
    Spoil(std::max(first, second));
    return kNoOrigin;
  }
  const auto [low, high] = std::minmax({RootOf(first), RootOf(second)});
  if (low != high) {
    axes_[high].tied_to = low;
    axes_[low].spoiled |= axes_[high].spoiled;
  }
  return low;
}

void Rows::Spoil(int origin) {
  if (origin != kNoOrigin) axes_[RootOf(origin)].spoiled = true;
}

void Rows::Settle() {
  for (const auto& [argument, result] : std::exchange(followed_, {})) {
    const Origins before = RootsOf(argument);
    const Origins after = RootsOf(result);
    for (const int root : before) {
      if (std::ranges::count(before, root) != 1 || std::ranges::count(after, root) != 1)
        Spoil(root);
    }
  }
}

std::vector<RowAxis> Rows::RowAxes(absl::Span<const View> results) const {
  std::vector<Origins> roots;
  for (const View& result : results) roots.push_back(RootsOf(result.origins));
  std::vector<RowAxis> row_axes;
  for (const Tensor& tensor : tensors_) {
    for (const int origin : tensor.order) {
      RowAxis found = {axes_[origin].length};
      for (const Origins& result : roots) {
        const auto* axis = std::ranges::find(result, origin);
        if (axis == result.end()) break;
        found.result_axes.push_back(axis - result.begin());
      }
      if (found.length == 0 || found.result_axes.size() < results.size()) continue;
      for (int other = 0; other < axes_.size(); ++other) {
        const std::vector<RowAxis::ShapeEntry>& places = axes_[other].places;
        if (RootOf(other) != origin) continue;
        found.places.insert(found.places.end(), places.begin(), places.end());
      }
      row_axes.push_back(std::move(found));
    }
  }
  return row_axes;
}

bool Rows::Choose(absl::Span<const View> results) {
  std::int64_t result_bytes = 0;
  for (const View& result : results) result_bytes = AddSizes(result_bytes, result.type().bytes());

  // The fastest axis is never chosen, or an operand would be repeated for each element.
  const Tensor& input = tensors_[0];
  chosen_ = input.order;
  if (!chosen_.empty() && chosen_.back() == (column_major() ? 0 : input.type.shape.size() - 1)) {
    chosen_.pop_back();
  }
  const auto all_stack = [&] {
    return std::ranges::all_of(results, [&](const View& result) { return CanStack(result); }) &&
           std::all_of(tensors_.begin() + 1, tensors_.end(),
                       [&](const Tensor& operand) { return CanStack(operand, result_bytes); });
  };
  while (!chosen_.empty() && !all_stack()) chosen_.pop_back();
  for (int origin = 0; origin < axes_.size(); ++origin) {
    axes_[origin].chosen = std::ranges::count(chosen_, RootOf(origin)) > 0;
  }
  return !chosen_.empty();
}

Shape Rows::WholeShape(const View& view) const {
  Shape shape = view.shape;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (IsChosen(view.origins[axis])) shape[axis] = axes_[view.origins[axis]].length;
  }
  return shape;
}

std::int64_t Rows::count() const {
  std::int64_t rows = 1;
  for (const int origin : chosen_) rows = MultiplySizes(rows, axes_[origin].length);
  return rows;
}

Feed Rows::FeedOf(ShapedMessage message) const {
  Feed feed = {message};
  for (const int origin : chosen_) feed.axes.push_back({axes_[origin].length, 0});
  Origins roots;
  std::int64_t stride = 1;
  const Tensor& tensor = *std::ranges::find(tensors_, message, &Tensor::message);
  for (const int origin : std::views::reverse(tensor.order)) {
    if (!IsChosen(origin)) continue;
    roots.insert(roots.begin(), RootOf(origin));
    feed.axes[std::ranges::find(chosen_, roots[0]) - chosen_.begin()].stride = stride;
    stride = MultiplySizes(stride, axes_[origin].length);
  }
  if (roots == chosen_) feed.axes.clear();
  return feed;
}

int Rows::RootOf(int origin) const {
  while (axes_[origin].tied_to != kNoOrigin) origin = axes_[origin].tied_to;
  return origin;
}

Origins Rows::RootsOf(const Origins& origins) const {
  Origins roots = origins;
  for (int& origin : roots) {
    if (origin != kNoOrigin) origin = RootOf(origin);
    if (origin != kNoOrigin && axes_[origin].spoiled) origin = kNoOrigin;
  }
  return roots;
}

bool Rows::CanStack(const View& result) const {
  Origins slowest;
  for (const int axis : MemoryOrder(result.rank(), column_major())) {
    if (result.shape[axis] != 1) slowest.push_back(result.origins[axis]);
  }
  slowest.resize(chosen_.size(), kNoOrigin);
  return RootsOf(slowest) == chosen_;
}

bool Rows::CanStack(const Tensor& operand, std::int64_t result_bytes) const {
  std::int64_t operand_row_bytes = BytesOf(operand.type.dtype);
  int own_row_axes = 0;
  bool within_row = false;
  for (const int origin : operand.order) {
    if (std::ranges::count(chosen_, RootOf(origin)) == 0) {
      within_row = true;
      operand_row_bytes = MultiplySizes(operand_row_bytes, axes_[origin].length);
    } else if (within_row) {
      return false;
    } else {
      ++own_row_axes;
    }
  }
  // A broadcast operand is repeated for each row, which must not multiply what crosses to the
  // device. Comparing the sizes of one row makes the choice the same for any number of rows.
  const std::int64_t row_bytes =
      AddSizes(result_bytes, tensors_[0].type.bytes()) / std::max<std::int64_t>(1, count());
  return own_row_axes == chosen_.size() || operand_row_bytes <= MultiplySizes(row_bytes, 8);
}

}  // namespace spectrad
