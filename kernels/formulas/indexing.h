// Take, Concatenate and OverlapAdd, as functors like those of elementwise.h. Neighbouring calls
// write neighbouring elements.

#ifndef SPECTRAD_KERNELS_FORMULAS_INDEXING_H_
#define SPECTRAD_KERNELS_FORMULAS_INDEXING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/formulas/elementwise.h"
#include "kernels/formulas/maxima.h"

namespace spectrad {

// Returns `visit(Word{})` for a type that holds any element of this size, bit for bit.
template <typename Visitor>
void VisitWord(std::int64_t bytes, Visitor visit) {
  if (bytes == 1) return visit(std::uint8_t{});
  if (bytes == 2) return visit(std::uint16_t{});
  if (bytes == 4) return visit(std::uint32_t{});
  if (bytes == 8) return visit(std::uint64_t{});
  visit(Complex<std::uint64_t>{});
}

// The indices of a Take, for an axis of `length`.
struct IndexList {
  const std::byte* indices;
  std::int64_t row_stride;
  bool wide;
  std::int64_t length;
  std::int32_t* out_of_range;

  // Counted from 0, or -1 if it is out of range.
  SPECTRAD_HOST_DEVICE std::int64_t At(std::int64_t row, std::int64_t i) const {
    i += row * row_stride;
    const std::int64_t index = wide ? reinterpret_cast<const std::int64_t*>(indices)[i]
                                    : reinterpret_cast<const std::int32_t*>(indices)[i];
    if (index >= -length && index < length) return index < 0 ? index + length : index;
    RaiseTo(out_of_range[row], 1);
    return -1;
  }
};

// Leaves, at each place that an index names, one more than the last position of that index.
struct InvertBody {
  IndexList list;
  std::uint64_t count;
  std::int32_t* winners;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t row = i / count, position = i - row * count;
    const std::int64_t place = list.At(row, position);
    if (place >= 0) RaiseTo(winners[row * list.length + place], position + 1);
  }
};

template <typename Word>
struct TakeBody {
  Take take;
  const Word* source;
  Word* target;
  IndexList list;
  const std::int32_t* winners;

  // Which of the n goes to `place`, or -1 for none.
  SPECTRAD_HOST_DEVICE std::int64_t IndexFor(std::int64_t row, std::int64_t place) const {
    using Rule = Take::Rule;
    if (take.rule == Rule::kIndices) return list.At(row, place);
    if (take.rule == Rule::kInverse) return winners[row * take.length + place] - 1;
    const std::int64_t n = take.n, i = place - take.before;
    if (i >= 0 && i < n) return i;
    if (take.rule == Rule::kEdge || n == 1) return i < 0 ? 0 : n - 1;
    const std::int64_t period = take.rule == Rule::kWrap      ? n
                                : take.rule == Rule::kReflect ? 2 * n - 2
                                                              : 2 * n;
    const std::int64_t phase = (i % period + period) % period;
    return phase < n ? phase : period - phase - (take.rule == Rule::kSymmetric ? 1 : 0);
  }

  // Up to `most` elements from the i-th. Returns how many.
  SPECTRAD_HOST_DEVICE std::int64_t Line(std::uint64_t i, std::int64_t most) const {
    const std::uint64_t inner = take.inner, width = take.length * inner;
    const std::uint64_t line = i / width, row = line / take.outer, first = i - line * width;
    const Word* from =
        source + row * take.source.elements + (line - row * take.outer) * take.n * inner;
    const std::int64_t count = std::min<std::int64_t>(most, width - first);
    std::uint64_t place = first / inner, within = first - place * inner;
    for (std::int64_t j = 0; j < count; ++j) {
      const std::int64_t index = IndexFor(row, place);
      target[i + j] = index >= 0 ? from[index * inner + within] : Word{};
      if (++within == inner) within = 0, ++place;
    }
    return count;
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const { Line(i, 1); }
};

template <typename Runner>
void ForEachElement(const Take& take, std::int64_t rows, std::byte* const* buffers, Runner run) {
  const bool inverse = take.rule == Take::Rule::kInverse;
  const IndexList list = {buffers[take.indices.buffer], take.indices.elements,
                          take.index_dtype == Dtype::kInt64, inverse ? take.length : take.n,
                          ElementsOf<std::int32_t>(buffers, take.out_of_range)};
  auto* winners = ElementsOf<std::int32_t>(buffers, take.winners);
  if (take.has_indices()) run(rows, ClearBody{list.out_of_range});
  if (inverse) {
    run(rows * take.length, ClearBody{winners});
    run(rows * take.n, InvertBody{list, static_cast<std::uint64_t>(take.n), winners});
  }
  VisitWord(take.element_bytes, [&]<typename Word>(Word) {
    run(rows * take.outer * take.length * take.inner,
        TakeBody<Word>{take, ElementsOf<Word>(buffers, take.source.buffer),
                       ElementsOf<Word>(buffers, take.target), list, winners});
  });
}

// Copies one part of a Concatenate to its place.
template <typename Word>
struct PartBody {
  const Word* source;
  Word* target;
  std::int64_t row_stride;
  std::uint64_t outer, width, target_width;

  SPECTRAD_HOST_DEVICE std::int64_t Line(std::uint64_t i, std::int64_t most) const {
    const std::uint64_t line = i / width, row = line / outer, first = i - line * width;
    const Word* from = source + row * row_stride + (line - row * outer) * width + first;
    Word* to = target + line * target_width + first;
    const std::int64_t count = std::min<std::int64_t>(most, width - first);
    for (std::int64_t j = 0; j < count; ++j) to[j] = from[j];
    return count;
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const { Line(i, 1); }
};

template <typename Runner>
void ForEachElement(const Concatenate& whole, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  VisitWord(whole.element_bytes, [&]<typename Word>(Word) {
    Word* target = ElementsOf<Word>(buffers, whole.target);
    const std::uint64_t outer = whole.outer, target_width = whole.width;
    for (const auto& [source, width] : whole.parts) {
      run(rows * whole.outer * width,
          PartBody<Word>{ElementsOf<Word>(buffers, source.buffer), target, source.elements, outer,
                         static_cast<std::uint64_t>(width), target_width});
      target += width;
    }
  });
}

template <typename Real>
struct OverlapAddBody {
  const Real* source;
  Real* target;
  std::uint64_t frames, length, hop;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t width = (frames - 1) * hop + length;
    const std::uint64_t line = i / width, place = i - line * width;
    const std::uint64_t first = place < length ? 0 : (place - length) / hop + 1;
    const std::uint64_t end = std::min(frames, place / hop + 1);
    WideSum sum = {};
    for (std::uint64_t frame = first; frame < end; ++frame) {
      const WideSum term =
          WideSum::Of(source[(line * frames + frame) * length + place - frame * hop]);
      sum = {sum.plain + term.plain, sum.small + term.small};
    }
    target[i] = static_cast<Real>(sizeof(Real) == 4 ? sum.plain : sum.Times(1));
  }
};

template <typename Runner>
void ForEachElement(const OverlapAdd& add, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  const std::uint64_t frames = add.frames, length = add.length, hop = add.hop;
  VisitPrecision(add.dtype, [&]<typename Real>(Real) {
    run(rows * add.lines * ((frames - 1) * hop + length),
        OverlapAddBody<Real>{ElementsOf<Real>(buffers, add.source),
                             ElementsOf<Real>(buffers, add.target), frames, length, hop});
  });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_INDEXING_H_
