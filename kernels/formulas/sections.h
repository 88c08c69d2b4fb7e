// Sosfilt, as functors like those of elementwise.h.
//
// The sections are applied a group at a time. A group is linear, so its state after a chunk of the
// signal is the state that the chunk would leave from rest, plus a matrix times the state before
// it. That matrix, the chunk's *transition*, is the same for every chunk. So chunks run side by
// side:
//
//   1. Each chunk is filtered from rest, and only its final state is kept.
//   2. A scan turns those into the true state at the start of each chunk. It joins pairs of chunks,
//      then pairs of pairs and so on, and goes back down the same way to fill the gaps.
//   3. Each chunk is filtered from that state.
//
// In a narrow filter, a transition has large entries that nearly cancel. So transitions are squared
// and applied with twice the digits, and the result is as accurate as that of one serial loop.

#ifndef SPECTRAD_KERNELS_FORMULAS_SECTIONS_H_
#define SPECTRAD_KERNELS_FORMULAS_SECTIONS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/formulas/double_double.h"
#include "kernels/formulas/elementwise.h"

namespace spectrad {

// One section, in the transposed direct form II.
struct Section {
  // From b0, b1, b2, a0, a1 and a2.
  SPECTRAD_HOST_DEVICE static Section Of(const double* c) {
    if (c[3] == 1) return {c[0], c[1], c[2], c[4], c[5]};
    return {c[0] / c[3], c[1] / c[3], c[2] / c[3], c[4] / c[3], c[5] / c[3]};
  }

  SPECTRAD_HOST_DEVICE double Step(double x, double& first, double& second) const {
    const double y = WithProduct(first, b0, x);
    first = WithProduct(WithProduct(second, b1, x), -a1, y);
    second = WithProduct(b2 * x, -a2, y);
    return y;
  }

  double b0, b1, b2, a1, a2;
};

// One group of a Sosfilt, over all rows.
struct SectionGroup {
  static constexpr int kOrder = Sosfilt::kOrder;
  static constexpr int kEntries = kOrder * kOrder;

  // The first of its sections in the row.
  SPECTRAD_HOST_DEVICE const double* CoefficientsOf(std::uint64_t row) const {
    return coefficients + (row * sections + first) * 6;
  }
  // The transition over 2^power samples, by rows.
  SPECTRAD_HOST_DEVICE DoubleDouble* TransitionOf(std::uint64_t row, int power) const {
    return transitions + (row * powers + power) * kEntries;
  }

  const double* coefficients;
  double* starts;
  DoubleDouble* transitions;
  std::uint64_t sections, outer, inner, chunks;
  int powers;
  // The sections that it has.
  int first, count;
};

// Steps 1 and 3. A call takes one chunk of one line, a few samples at a time, so that it uses
// whole sectors of memory although neighbouring calls lie a chunk apart.
template <bool kWrites>
struct ChunkBody {
  static constexpr int kOrder = Sosfilt::kOrder;
  static constexpr int kAtOnce = 8;

  SectionGroup group;
  // Of doubles if `wide`, and otherwise of floats. They may be the same.
  const void* source;
  void* target;
  bool wide_source, wide_target;
  // Null for zeros.
  const double* initial_state;
  double* final_state;
  std::int64_t n;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t inner = group.inner, rest = i / inner, within = i - rest * inner;
    const std::uint64_t line = rest / group.chunks, chunk = rest - line * group.chunks;
    const bool last = chunk + 1 == group.chunks;
    const std::int64_t state_at = (line * group.sections + group.first) * 2 * inner + within;
    double state[kOrder] = {};
    SPECTRAD_UNROLL(8)
    for (int k = 0; k < kOrder; ++k) {
      if (k >= 2 * group.count) continue;
      if (chunk == 0 && initial_state != nullptr) state[k] = initial_state[state_at + k * inner];
      if (chunk > 0 && kWrites) state[k] = group.starts[(i - inner) * kOrder + k];
    }
    if (last && !kWrites) return;
    const std::int64_t begin = chunk << Sosfilt::kChunkBits;
    Filter(group.CoefficientsOf(line / group.outer), (line * n + begin) * inner + within,
           last ? n - begin : 1 << Sosfilt::kChunkBits, state);
    SPECTRAD_UNROLL(8)
    for (int k = 0; k < kOrder; ++k) {
      if (!kWrites) group.starts[i * kOrder + k] = state[k];
      if (kWrites && last && k < 2 * group.count) final_state[state_at + k * inner] = state[k];
    }
  }

  SPECTRAD_HOST_DEVICE void Filter(const double* coefficients, std::int64_t first, int samples,
                                   double (&state)[kOrder]) const {
    Section sections[Sosfilt::kGroup] = {};
    SPECTRAD_UNROLL(4)
    for (int s = 0; s < Sosfilt::kGroup; ++s) {
      if (s < group.count) sections[s] = Section::Of(coefficients + 6 * s);
    }
    const std::int64_t step = group.inner;
    for (int done = 0; done < samples; done += kAtOnce, first += kAtOnce * step) {
      const int count = samples - done;
      double x[kAtOnce];
      SPECTRAD_UNROLL(8)
      for (int j = 0; j < kAtOnce; ++j) {
        const std::int64_t at = first + std::min(j, count - 1) * step;
        x[j] = wide_source ? static_cast<const double*>(source)[at]
                           : static_cast<const float*>(source)[at];
      }
      SPECTRAD_UNROLL(8)
      for (int j = 0; j < kAtOnce; ++j) {
        if (j >= count) continue;
        SPECTRAD_UNROLL(4)
        for (int s = 0; s < Sosfilt::kGroup; ++s) {
          if (s < group.count) x[j] = sections[s].Step(x[j], state[2 * s], state[2 * s + 1]);
        }
        if (kWrites && wide_target) static_cast<double*>(target)[first + j * step] = x[j];
        if (kWrites && !wide_target) {
          static_cast<float*>(target)[first + j * step] = static_cast<float>(x[j]);
        }
      }
    }
  }
};

// One column of the transition over one sample: what becomes of a state with a single 1.
struct FirstTransitionBody {
  SectionGroup group;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    constexpr int kOrder = Sosfilt::kOrder;
    const std::uint64_t row = i / kOrder;
    const int column = i % kOrder;
    DoubleDouble* to = group.TransitionOf(row, 0) + column;
    DoubleDouble x = {};
    for (int s = 0; s < group.count; ++s) {
      const Section section = Section::Of(group.CoefficientsOf(row) + 6 * s);
      const DoubleDouble first = {column == 2 * s ? 1.0 : 0.0};
      const DoubleDouble second = {column == 2 * s + 1 ? 1.0 : 0.0};
      const DoubleDouble y = AddProduct(first, {section.b0}, x);
      to[2 * s * kOrder] = AddProduct(AddProduct(second, {section.b1}, x), {-section.a1}, y);
      to[(2 * s + 1) * kOrder] = AddProduct(AddProduct({}, {section.b2}, x), {-section.a2}, y);
      x = y;
    }
  }
};

// One entry of the transition over 2^power samples. No section depends on a later one, so only the
// entries up to its own columns are ever written or read.
struct SquareBody {
  SectionGroup group;
  int power;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    constexpr int kOrder = Sosfilt::kOrder;
    const std::uint64_t row = i / SectionGroup::kEntries;
    const int entry = i % SectionGroup::kEntries, to = entry / kOrder, from = entry % kOrder;
    if (to >= 2 * group.count || from > (to | 1)) return;
    const DoubleDouble* half = group.TransitionOf(row, power - 1);
    DoubleDouble sum = {};
    for (int k = from & ~1; k <= (to | 1); ++k) {
      sum = AddProduct(sum, half[to * kOrder + k], half[k * kOrder + from]);
    }
    group.TransitionOf(row, power)[entry] = sum;
  }
};

// One level of step 2. In every `2 << level` chunks from `first` on, it adds what is left of the
// state that lies `1 << level` chunks earlier. A call takes one number of one state.
struct ScanBody {
  SectionGroup group;
  int level;
  std::uint64_t first, count;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    constexpr int kOrder = Sosfilt::kOrder;
    const int to = i % kOrder;
    if (to >= 2 * group.count) return;
    const std::uint64_t inner = group.inner, rest = i / kOrder / inner, within = i / kOrder % inner;
    const std::uint64_t line = rest / count, chunk = first + (rest % count << (level + 1));
    double* state = group.starts + ((line * group.chunks + chunk) * inner + within) * kOrder;
    const double* earlier = state - (inner * kOrder << level);
    const DoubleDouble* weights =
        group.TransitionOf(line / group.outer, Sosfilt::kChunkBits + level) + to * kOrder;
    DoubleDouble sum = {state[to]};
    for (int k = 0; k <= (to | 1); ++k) {
      // An unstable filter's transition overflows, but it leaves a state of rest as it is.
      if (earlier[k] != 0) sum = AddProduct(sum, weights[k], {earlier[k]});
    }
    state[to] = sum.high;
  }
};

// All the passes of one group.
template <typename Runner>
void FilterByGroup(const Sosfilt& filter, int number, std::int64_t rows, std::byte* const* buffers,
                   Runner run) {
  const int first = number * Sosfilt::kGroup;
  const SectionGroup group = {ElementsOf<double>(buffers, filter.coefficients),
                              ElementsOf<double>(buffers, filter.starts),
                              ElementsOf<DoubleDouble>(buffers, filter.transitions),
                              static_cast<std::uint64_t>(filter.sections),
                              static_cast<std::uint64_t>(filter.outer),
                              static_cast<std::uint64_t>(filter.inner),
                              static_cast<std::uint64_t>(filter.chunks()),
                              filter.powers(),
                              first,
                              std::min<int>(Sosfilt::kGroup, filter.sections - first)};
  const bool wide = IsDoublePrecision(filter.dtype), last = number + 1 == filter.groups();
  const double* initial =
      filter.initial_state >= 0 ? ElementsOf<double>(buffers, filter.initial_state) : nullptr;
  const auto filter_chunks = [&]<bool kWrites>(std::bool_constant<kWrites>) {
    run(rows * filter.outer * filter.chunks() * filter.inner,
        ChunkBody<kWrites>{group, buffers[number == 0 ? filter.source : filter.between],
                           buffers[last ? filter.target : filter.between], wide || number > 0,
                           wide || !last, initial, ElementsOf<double>(buffers, filter.final_state),
                           filter.n});
  };
  // The states after all chunks but the last. The first chunk starts from the initial state.
  const std::uint64_t states = filter.chunks() - 1;
  const auto scan = [&](int level, std::uint64_t from) {
    if (from >= states) return;
    const std::uint64_t count = ((states - 1 - from) >> (level + 1)) + 1;
    run(rows * filter.outer * count * filter.inner * Sosfilt::kOrder,
        ScanBody{group, level, from, count});
  };
  if (states > 0) {
    filter_chunks(std::false_type{});
    run(rows * Sosfilt::kOrder, FirstTransitionBody{group});
    for (int power = 1; power < group.powers; ++power) {
      run(rows * SectionGroup::kEntries, SquareBody{group, power});
    }
    const int levels = group.powers - Sosfilt::kChunkBits;
    for (int level = 0; level < levels; ++level) scan(level, (std::uint64_t{2} << level) - 1);
    for (int level = levels - 1; level >= 0; --level) scan(level, (std::uint64_t{3} << level) - 1);
  }
  filter_chunks(std::true_type{});
}

template <typename Runner>
void ForEachElement(const Sosfilt& filter, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  for (int group = 0; group < filter.groups(); ++group) {
    FilterByGroup(filter, group, rows, buffers, run);
  }
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_SECTIONS_H_
