#include "kernels/cuda/fft/pass_layout.h"

#include <cmath>
#include <optional>
#include <utility>

namespace spectrad::cuda {
namespace {

using block::LineIndexing;
using block::LineLayout;
using Domain = PlanKey::Domain;

// In ./dev bench kernels, one pass is quicker than two whenever a line or a plane fits a block. The
// three sizes below follow from the hardware, and are not tuned.

// The four-step algorithm reads and writes columns, of which a block needs several.
constexpr int kMostColumnBytes = 36 << 10;
// It also needs a table as large as the transform, which must stay in the L2 cache. Beyond this
// size, cuFFT takes a smooth length.
constexpr std::int64_t kMostFourStepBytes = std::int64_t{16} << 20;
// Several axes whose lines are columns share a pass only if a block can still hold whole sectors of
// them.
constexpr int kMostJoinedColumnBytes = 4 << 10;

PlanKey LineKey(const PlanKey& key, bool real, std::array<std::int64_t, 3> lengths) {
  return {real ? Domain::kRealInput : Domain::kComplex, false, key.double_precision, lengths};
}

// Lines of `length` points that lie `inner` apart, in a dense array.
LineIndexing IndexingOf(int length, int inner) {
  return {Divisor::Of(inner), 0, length * inner, 1, inner};
}

PassLayouts ByAxes(const PlanKey& key, int shared_bytes) {
  PassLayouts result;
  // The lengths of the spectrum, and the first axis that has been given a pass.
  std::array<std::int64_t, 3> lengths = key.lengths;
  int done = 3;
  std::int64_t inner = 1;
  if (key.domain != Domain::kComplex) {
    const auto line = LineLayout::For(LineKey(key, true, {1, 1, lengths[2]}), shared_bytes);
    if (!line) return {};
    inner = lengths[--done] / 2 + 1;
    result.passes.push_back(
        {*line, key.bins() / inner, IndexingOf(lengths[2], 1), IndexingOf(inner, 1)});
  }
  while (inner < key.bins()) {
    std::optional<LineLayout> line;
    std::array<std::int64_t, 3> joined = {1, 1, 1};
    for (int slot = 2; done > 0; --slot, --done) {
      joined[slot] = lengths[done - 1];
      const auto longer = LineLayout::For(LineKey(key, false, joined), shared_bytes);
      if (!longer || (slot < 2 && inner > 1 && longer->bytes() > kMostJoinedColumnBytes)) break;
      line = longer;
    }
    if (!line) return {};
    const LineIndexing indexing = IndexingOf(line->points, inner);
    result.passes.push_back({*line, key.bins() / line->points, indexing, indexing});
    inner *= line->points;
  }
  return result;
}

// The time of a pass, in the unit of LineLayout::Cost(). Fewer long lines share a block.
double PassCost(const LineLayout& line) { return line.Cost() + line.bytes() / 4096.0; }

PassLayouts ByFourSteps(const PlanKey& key, int shared_bytes, bool best) {
  const std::int64_t n = key.points();
  const bool real = key.domain != Domain::kComplex;
  PassLayouts result = {.four_step = true};
  double least = INFINITY;
  for (auto factor = static_cast<std::int64_t>(std::sqrt(n)); factor > 1; --factor) {
    if (n % factor != 0) continue;
    for (const auto& [height, width] : {std::pair(factor, n / factor), {n / factor, factor}}) {
      const auto column = LineLayout::For(LineKey(key, real, {1, 1, height}), shared_bytes);
      const auto row = LineLayout::For(LineKey(key, false, {1, 1, width}), shared_bytes);
      if (!column || !row || std::max(column->bytes(), row->bytes()) > kMostColumnBytes) continue;
      const std::int64_t rows = column->key.bins();
      const double cost = PassCost(*column) + PassCost(*row) * rows / height;
      if (cost >= least) continue;
      least = cost;
      const LineIndexing columns = IndexingOf(height, width);
      result.passes = {{*column, width, columns, columns},
                       {*row, rows, IndexingOf(width, 1), IndexingOf(width, height)}};
      if (!best) return result;
    }
  }
  return result;
}

}  // namespace

PassLayouts PassLayouts::For(const PlanKey& key, int shared_bytes, bool best) {
  const bool real = key.domain != Domain::kComplex;
  if (key.points() != key.lengths[2]) {
    return key.points() < 1 << 30 ? ByAxes(key, shared_bytes) : PassLayouts{};
  }
  if (const auto line = LineLayout::For(LineKey(key, real, key.lengths), shared_bytes)) {
    return {{{*line}}};
  }
  if (key.bins() > kMostFourStepBytes / key.complex_bytes() + 1) return {};
  return ByFourSteps(key, shared_bytes, best);
}

// A real four-step transform keeps up to one row more than half of its matrix.
std::int64_t MostPointsBetweenPasses(const PlanKey& key) {
  const bool real_line = key.domain != Domain::kComplex && key.points() == key.lengths[2];
  return key.bins() + (real_line ? kMostColumnBytes / key.complex_bytes() : 0);
}

}  // namespace spectrad::cuda
