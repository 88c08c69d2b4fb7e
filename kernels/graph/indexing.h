// The primitives that move elements to places which no strided view can describe.

#ifndef SPECTRAD_KERNELS_GRAPH_INDEXING_H_
#define SPECTRAD_KERNELS_GRAPH_INDEXING_H_

#include <cstdint>
#include <vector>

#include "kernels/graph/fields.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

// Copies [outer, n, inner] to [outer, length, inner]. A rule says which of the n goes to each
// place.
struct Take {
  enum class Rule {
    // Place p takes indices[p].
    kIndices,
    // Place indices[i] takes i. The last such i wins, and a place with none is zero.
    kInverse,
    // Place p takes p - before, continued beyond the ends as in numpy.pad.
    kEdge,
    kReflect,
    kSymmetric,
    kWrap,
  };

  RowSource source = {};
  int target = 0;
  std::int64_t element_bytes = 1;
  std::int64_t outer = 1;
  std::int64_t n = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  Rule rule = Rule::kIndices;
  std::int64_t before = 0;
  // Of int32 or int64; negative ones count from the end.
  RowSource indices = {};
  Dtype index_dtype = Dtype::kInt64;
  // One int32, which is 1 if any index is out of range. Such an index is never followed.
  int out_of_range = 0;
  // Working memory for kInverse: `length` int32.
  int winners = 0;

  bool has_indices() const { return rule == Rule::kIndices || rule == Rule::kInverse; }

  ValueFields Reads();
  ValueFields Writes();
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Take, source, target, element_bytes, outer, n, length, inner, rule, before,
                  indices, index_dtype, out_of_range, winners)
};

// Joins dense parts [outer, width] side by side.
struct Concatenate {
  struct Part {
    RowSource source = {};
    std::int64_t width = 1;

    SPECTRAD_FIELDS(Part, source, width)
  };

  std::vector<Part> parts = {};
  int target = 0;
  std::int64_t element_bytes = 1;
  std::int64_t outer = 1;
  // The sum of the parts' widths.
  std::int64_t width = 1;

  ValueFields Reads();
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Concatenate, parts, target, element_bytes, outer, width)
};

// Floats [lines, frames, length] to [lines, (frames - 1) hop + length]. Each sum takes its frames
// in order, in double precision.
struct OverlapAdd {
  int source = 0;
  int target = 0;
  // Real. A complex frame is a real one with twice the length and the hop.
  Dtype dtype = Dtype::kFloat32;
  std::int64_t lines = 1;
  std::int64_t frames = 1;
  std::int64_t length = 1;
  std::int64_t hop = 1;

  ValueFields Reads() { return {&source}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(OverlapAdd, source, target, dtype, lines, frames, length, hop)
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_INDEXING_H_
