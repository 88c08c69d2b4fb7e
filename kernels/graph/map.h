// The primitive for all pointwise work. Device code includes this file, so it includes no Abseil.

#ifndef SPECTRAD_KERNELS_GRAPH_MAP_H_
#define SPECTRAD_KERNELS_GRAPH_MAP_H_

#include <cstdint>
#include <vector>

#include "kernels/graph/fields.h"
#include "kernels/graph/operation.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

// Computes each element of a dense target by a chain of operations. The chain starts from the first
// argument, and its operations use up the others in order.
struct Map {
  // Bounds on a chain, so that a GPU can take it as a kernel's parameters. The last is on the
  // arguments times the axes, of which the rows are one.
  static constexpr int kMaxArguments = 8;
  static constexpr int kMaxOperations = 16;
  static constexpr int kMaxStrides = 3 * 34;

  // A strided view with the target's shape. Its elements are converted as they are read.
  struct Argument {
    int buffer = 0;
    Dtype dtype = Dtype::kFloat32;
    // The length of the buffer's rows.
    std::int64_t elements = 0;
    std::int64_t offset = 0;
    // One for each of `lengths`; 0 where it is broadcast.
    std::vector<std::int64_t> strides = {};

    SPECTRAD_FIELDS(Argument, buffer, dtype, elements, offset, strides)
  };

  // Of the target's axes, from slowest to fastest.
  std::vector<std::int64_t> lengths = {};
  std::vector<Argument> arguments = {};
  std::vector<Operation> operations = {};
  // What the whole chain computes in: kFloat32, kFloat64 or kInt64. Truth is 0 or 1 there.
  Dtype arithmetic = Dtype::kFloat32;
  int target = 0;
  // The last value is converted to this.
  Dtype to = Dtype::kFloat32;

  ValueFields Reads();
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Map, lengths, arguments, operations, arithmetic, target, to)
};

// Drops the axes of one place, and merges neighbours that act as one axis in every argument.
void MergeAxes(Map& map);

struct StridedAxis {
  std::int64_t length = 1;
  std::int64_t stride = 0;
};

// How one argument is read for the target's elements in `rows` rows: at least one axis, from
// slowest to fastest, merged where they can be.
std::vector<StridedAxis> BatchAxes(const Map& map, const Map::Argument& argument,
                                   std::int64_t rows);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_MAP_H_
