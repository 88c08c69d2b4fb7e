#include "kernels/graph/edges.h"

#include <ranges>

namespace spectrad {

Runs Runs::Dense(int buffer, Dtype dtype, std::int64_t count, std::int64_t points) {
  Runs runs = {buffer, dtype, MultiplySizes(count, points)};
  runs.Append({count, points});
  return runs;
}

void Runs::Append(Axis axis) {
  if (axis.length == 1) return;
  if (!axes.empty() && axes.back().stride == MultiplySizes(axis.stride, axis.length)) {
    axes.back() = {MultiplySizes(axes.back().length, axis.length), axis.stride};
  } else {
    axes.push_back(axis);
  }
}

std::int64_t Runs::StartOf(std::int64_t run, std::int64_t count) const {
  std::int64_t start = offset + run / count * elements;
  for (const Axis& axis : std::views::reverse(axes)) {
    start += run % axis.length * axis.stride;
    run /= axis.length;
  }
  return start;
}

void Chain::Append(const Chain& next) {
  operations.insert(operations.end(), next.operations.begin(), next.operations.end());
  arguments.insert(arguments.end(), next.arguments.begin(), next.arguments.end());
}

void Chain::AddReads(ValueFields& reads) {
  for (Runs& argument : arguments) reads.push_back(&argument.buffer);
}

std::int64_t Chain::Cost() const {
  std::int64_t cost = 0;
  for (const Operation& operation : operations) cost += IsQuick(operation.function) ? 2 : 32;
  return cost;
}

bool Edge::IsPlain(Dtype dtype, std::int64_t count, std::int64_t points) const {
  return runs.dtype == dtype && chain.operations.empty() && PackedPoints(count, points) == points;
}

std::int64_t Edge::PackedPoints(std::int64_t count, std::int64_t points) const {
  const auto [begin, end] = bounds.Of(0, points);
  const std::int64_t length = end - begin;
  const bool in_order = count == 1 || (runs.axes.size() == 1 && runs.axes[0].stride == length);
  const bool packed = in_order && bounds.blocks == 1 && (runs.stride == 1 || length == 1) &&
                      AddSizes(runs.offset, MultiplySizes(begin, runs.stride)) == 0 &&
                      runs.elements == MultiplySizes(count, length);
  return packed ? length : 0;
}

}  // namespace spectrad
