// The primitives for filter banks, resampling, recursive filters and mixing.

#ifndef SPECTRAD_KERNELS_GRAPH_FILTERS_H_
#define SPECTRAD_KERNELS_GRAPH_FILTERS_H_

#include <cstdint>

#include "kernels/graph/fields.h"
#include "kernels/tensor/dtype.h"

namespace spectrad {

// [lines, n] times a strided matrix [n, m], as partial sums [lines, slices, m]. A slice is `terms`
// of the n, which are added in order. The zeros at both ends of a column's slice are left out.
struct Matmul {
  RowSource source = {};
  RowSource matrix = {};
  int target = 0;
  // Working memory: two int32 for each slice of each column.
  int bands = 0;
  // Floats of one precision. The matrix is complex only if the source is.
  Dtype dtype = Dtype::kFloat32;
  Dtype matrix_dtype = Dtype::kFloat32;
  std::int64_t lines = 1;
  std::int64_t n = 1;
  std::int64_t m = 1;
  std::int64_t terms = 1;
  std::int64_t matrix_offset = 0;
  // From one term to the next, and from one column to the next.
  std::int64_t term_stride = 0;
  std::int64_t column_stride = 0;

  ValueFields Reads() { return {&source.buffer, &matrix.buffer}; }
  ValueFields Writes() { return {&target, &bands}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Matmul, source, matrix, target, bands, dtype, matrix_dtype, lines, n, m, terms,
                  matrix_offset, term_stride, column_stride)
};

// [lines, n] to [lines, length], as scipy.signal.upfirdn with m taps. The types are as in Matmul.
struct Upfirdn {
  int source = 0;
  RowSource taps = {};
  int target = 0;
  Dtype dtype = Dtype::kFloat32;
  Dtype taps_dtype = Dtype::kFloat32;
  std::int64_t lines = 1;
  std::int64_t n = 1;
  std::int64_t m = 1;
  std::int64_t up = 1;
  std::int64_t down = 1;
  std::int64_t length = 1;

  ValueFields Reads() { return {&source, &taps.buffer}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Upfirdn, source, taps, target, dtype, taps_dtype, lines, n, m, up, down, length)
};

// Filters real floats [outer, n, inner] along n by second-order sections, in double precision.
// kernels/formulas/sections.h has the method.
struct Sosfilt {
  // The sections that one pass over the signal applies, and the numbers in their state.
  static constexpr int kGroup = 4;
  static constexpr int kOrder = 2 * kGroup;
  // A signal of more than kLongestWhole samples is cut into chunks of 2^kChunkBits.
  static constexpr int kLongestWhole = 2048;
  static constexpr int kChunkBits = 8;

  int source = 0;
  // float64 [sections, 6].
  int coefficients = 0;
  // float64 [outer, sections, 2, inner], as `final_state` is; -1 for zeros.
  int initial_state = -1;
  int target = 0;
  int final_state = 0;
  // Working memory, of float64: the signal between two groups, if there are several;
  // [outer, chunks, inner, kOrder]; and [powers, kOrder, kOrder, 2].
  int between = 0;
  int starts = 0;
  int transitions = 0;
  Dtype dtype = Dtype::kFloat32;
  std::int64_t outer = 1;
  std::int64_t n = 1;
  std::int64_t inner = 1;
  std::int64_t sections = 1;

  std::int64_t groups() const;
  std::int64_t chunks() const;
  // How many of the powers 1, 2, 4 and so on of one sample's transition the chunks need.
  int powers() const;

  ValueFields Reads();
  ValueFields Writes() { return {&target, &final_state, &between, &starts, &transitions}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Sosfilt, source, coefficients, initial_state, target, final_state, between,
                  starts, transitions, dtype, outer, n, inner, sections)
};

// Complex [lines, n], in which element i is exp(2 pi j frequency (start + i) / sample_rate).
struct Phasors {
  // Two float64 for each line: its frequency and its start.
  int tunings = 0;
  // One float64.
  int sample_rate = 0;
  int target = 0;
  Dtype dtype = Dtype::kComplex64;
  std::int64_t lines = 1;
  std::int64_t n = 1;

  ValueFields Reads() { return {&tunings, &sample_rate}; }
  ValueFields Writes() { return {&target}; }
  std::int64_t Cost() const;
  SPECTRAD_FIELDS(Phasors, tunings, sample_rate, target, dtype, lines, n)
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_FILTERS_H_
