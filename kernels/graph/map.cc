#include "kernels/graph/map.h"

#include <algorithm>

#include "kernels/tensor/shape.h"

namespace spectrad {

ValueFields Map::Reads() {
  ValueFields fields;
  for (Argument& argument : arguments) fields.push_back(&argument.buffer);
  return fields;
}

std::int64_t Map::Cost() const {
  std::int64_t each = BytesOf(to);
  for (const Operation& operation : operations) each += IsQuick(operation.function) ? 2 : 32;
  return MultiplySizes(ElementCount(lengths), each);
}

void MergeAxes(Map& map) {
  int kept = 0;
  for (int axis = 0; axis < map.lengths.size(); ++axis) {
    const std::int64_t length = map.lengths[axis];
    if (length == 1) continue;
    const auto continues = [&](const Map::Argument& argument) {
      return argument.strides[kept - 1] == MultiplySizes(argument.strides[axis], length);
    };
    if (kept > 0 && std::ranges::all_of(map.arguments, continues)) {
      map.lengths[kept - 1] = MultiplySizes(map.lengths[kept - 1], length);
    } else {
      map.lengths[kept++] = length;
    }
    for (Map::Argument& argument : map.arguments)
      argument.strides[kept - 1] = argument.strides[axis];
  }
  map.lengths.resize(kept);
  for (Map::Argument& argument : map.arguments) argument.strides.resize(kept);
}

std::vector<StridedAxis> BatchAxes(const Map& map, const Map::Argument& argument,
                                   std::int64_t rows) {
  std::vector<StridedAxis> axes = {{rows, argument.elements}};
  for (int i = 0; i < map.lengths.size(); ++i) {
    const StridedAxis axis = {map.lengths[i], argument.strides[i]};
    if (axes.back().length == 1 || axes.back().stride == axis.stride * axis.length) {
      axes.back() = {axes.back().length * axis.length, axis.stride};
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

}  // namespace spectrad
