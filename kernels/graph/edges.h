// How a transform reads its input and writes its output. An *edge* holds the slicing, padding,
// conversion and pointwise work next to a transform, so that those take no pass over memory of
// their own. Device code includes this file, so it includes no Abseil.

#ifndef SPECTRAD_KERNELS_GRAPH_EDGES_H_
#define SPECTRAD_KERNELS_GRAPH_EDGES_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "kernels/graph/map.h"
#include "kernels/tensor/sizes.h"

namespace spectrad {

// Where the transforms of one row lie in a buffer. Each is a run of points.
struct Runs {
  struct Axis {
    std::int64_t length = 1;
    std::int64_t stride = 0;

    SPECTRAD_FIELDS(Axis, length, stride)
  };
  // A view that needs more must be copied first.
  static constexpr int kMaxAxes = 4;

  // Whether a run of this size and stride is quicker to use where it lies than to transpose. A few
  // neighbouring runs must fit a cache or a block together.
  static bool IsWorthStriding(std::int64_t bytes, std::int64_t stride) {
    return std::abs(stride) <= 2 || bytes <= 32 << 10;
  }
  // A GPU steps through a run with 32 bits, from its point 0 on, whatever its bounds. No step is as
  // long as 2^30 points.
  static bool CanStride(std::int64_t points, std::int64_t stride) {
    return std::abs(stride) <= 2 || MultiplySizes(points, std::abs(stride)) < std::int64_t{1} << 31;
  }

  // `count` runs of `points`, one after another, that fill their buffer.
  static Runs Dense(int buffer, Dtype dtype, std::int64_t count, std::int64_t points);

  // Adds a faster axis, unless it has one place or merges with the last.
  void Append(Axis axis);
  // Where point 0 of a run lies, in elements. `run` counts through all rows, each of `count` runs.
  std::int64_t StartOf(std::int64_t run, std::int64_t count) const;

  int buffer = 0;
  Dtype dtype = Dtype::kFloat32;
  // The length of the buffer's rows.
  std::int64_t elements = 0;
  std::int64_t offset = 0;
  // They count the runs, from slowest to fastest.
  std::vector<Axis> axes = {};
  // From one point to the next.
  std::int64_t stride = 1;

  SPECTRAD_FIELDS(Runs, buffer, dtype, elements, offset, axes, stride)
};

// The points of each run that are there. The others are read as zeros, and are not written.
//
// Those lie from `begin` to `end`. If every `blocks` runs are windows on one signal, each `hop`
// after the last, then the signal ends where the first window has the points `first` and `last`.
struct Bounds {
  struct Range {
    std::int64_t begin;
    std::int64_t end;
  };

  Range Of(std::int64_t run, std::int64_t points) const {
    const std::int64_t moved = run % blocks * hop;
    const std::int64_t from = std::min(points, std::max(begin, first - moved));
    return {from, std::max(from, std::min({points, end, last - moved}))};
  }

  std::int64_t begin = 0;
  std::int64_t end = kTooLarge;
  std::int64_t blocks = 1;
  std::int64_t hop = 0;
  std::int64_t first = 0;
  std::int64_t last = kTooLarge;

  SPECTRAD_FIELDS(Bounds, begin, end, blocks, hop, first, last)
};

// Operations on each point, as in a Map, in the precision of the transform. Each passes
// FitsChain(), and has at most one argument, which has a point for each of the transform's.
struct Chain {
  // The most in all the chains of one primitive.
  static constexpr int kMaxOperations = 12;
  static constexpr int kMaxArguments = 6;

  void Append(const Chain& next);
  void AddReads(ValueFields& reads);
  // For each point.
  std::int64_t Cost() const;

  std::vector<Operation> operations = {};
  // Each is of floats of that precision, or else has a `stride` of 0.
  std::vector<Runs> arguments = {};

  SPECTRAD_FIELDS(Chain, operations, arguments)
};

// An input is read from `runs`, goes through `chain`, and is then padded with zeros. An output is
// cropped, goes through `chain`, and is written to `runs`, which are floats.
struct Edge {
  // Whether it just reads or writes all of Runs::Dense(buffer, dtype, count, points).
  bool IsPlain(Dtype dtype, std::int64_t count, std::int64_t points) const;
  // If `count` runs lie one after another and fill the buffer, how many points each has there. It
  // is 0 if they do not.
  std::int64_t PackedPoints(std::int64_t count, std::int64_t points) const;

  Runs runs;
  Bounds bounds = {};
  Chain chain = {};

  SPECTRAD_FIELDS(Edge, runs, bounds, chain)
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_EDGES_H_
