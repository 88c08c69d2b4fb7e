#include "kernels/program/rows.h"

#include <algorithm>
#include <ranges>

namespace spectrad {

TensorType Rows::Add(const Input& tensor, Origins& origins) {
  TensorType type = tensor.type;
  const int rank = type.shape.size();
  if (added_ == tensors_.size()) {
    Tensor& added = tensors_.emplace_back(Tensor{&tensor, {}, static_cast<int>(axes_.size())});
    for (const std::int64_t length : type.shape) axes_.push_back({length});
    for (const int axis : MemoryOrder(rank, tensor.column_major)) {
      if (type.shape[axis] != 1) added.order.push_back(added.first_origin + axis);
    }
  }
  origins.resize(rank);
  for (int axis = 0; axis < rank; ++axis) {
    origins[axis] = tensors_[added_].first_origin + axis;
    if (IsRow(origins[axis])) type.shape[axis] = 1;
  }
  ++added_;
  return type;
}

bool Rows::Choose(absl::Span<const View> results) {
  added_ = 0;
  std::int64_t result_bytes = 0;
  for (const View& result : results) result_bytes = AddSizes(result_bytes, result.type().bytes());

  // The fastest axis is never a row, or an operand would be repeated for each element.
  const Input& input = *tensors_[0].input;
  chosen_ = tensors_[0].order;
  if (!chosen_.empty() &&
      chosen_.back() == (input.column_major ? 0 : input.type.shape.size() - 1)) {
    chosen_.pop_back();
  }
  const auto fit = [&] {
    return std::ranges::all_of(results, [&](const View& result) { return Fits(result); }) &&
           std::all_of(tensors_.begin() + 1, tensors_.end(),
                       [&](const Tensor& operand) { return Fits(operand, result_bytes); });
  };
  while (!chosen_.empty() && !fit()) chosen_.pop_back();
  for (int origin = 0; origin < axes_.size(); ++origin) {
    axes_[origin].is_row = std::ranges::count(chosen_, RootOf(origin)) > 0;
  }
  return !chosen_.empty();
}

Shape Rows::WholeShape(const View& view) const {
  Shape shape = view.shape;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (IsRow(view.origins[axis])) shape[axis] = axes_[view.origins[axis]].length;
  }
  return shape;
}

std::int64_t Rows::count() const {
  std::int64_t rows = 1;
  for (const int origin : chosen_) rows = MultiplySizes(rows, axes_[origin].length);
  return rows;
}

std::vector<Feed> Rows::Feeds() const {
  std::vector<Feed> feeds;
  for (const Tensor& tensor : tensors_) {
    Feed& feed = feeds.emplace_back(Feed{tensor.input->number});
    for (const int origin : chosen_) feed.axes.push_back({axes_[origin].length, 0});
    Origins roots;
    std::int64_t stride = 1;
    for (const int origin : std::views::reverse(tensor.order)) {
      if (!IsRow(origin)) continue;
      roots.insert(roots.begin(), RootOf(origin));
      feed.axes[std::ranges::find(chosen_, roots[0]) - chosen_.begin()].stride = stride;
      stride = MultiplySizes(stride, axes_[origin].length);
    }
    if (roots == chosen_) feed.axes.clear();
  }
  return feeds;
}

int Rows::RootOf(int origin) const {
  while (axes_[origin].tied_to != kNoOrigin) origin = axes_[origin].tied_to;
  return origin;
}

bool Rows::Fits(const View& result) const {
  Origins slowest;
  for (const int axis : MemoryOrder(result.rank(), tensors_[0].input->column_major)) {
    if (result.shape[axis] != 1) slowest.push_back(result.origins[axis]);
  }
  slowest.resize(chosen_.size(), kNoOrigin);
  return slowest == chosen_;
}

bool Rows::Fits(const Tensor& operand, std::int64_t result_bytes) const {
  std::int64_t repeated_bytes = MultiplySizes(count(), BytesOf(operand.input->type.dtype));
  bool within_row = false;
  for (const int origin : operand.order) {
    if (std::ranges::count(chosen_, RootOf(origin)) == 0) {
      within_row = true;
      repeated_bytes = MultiplySizes(repeated_bytes, axes_[origin].length);
    } else if (within_row) {
      return false;
    }
  }
  // An operand travels with each row, which must not multiply what crosses to the device.
  const std::int64_t bytes = AddSizes(
      result_bytes, AddSizes(tensors_[0].input->type.bytes(), operand.input->type.bytes()));
  return repeated_bytes <= MultiplySizes(bytes, 8);
}

}  // namespace spectrad
