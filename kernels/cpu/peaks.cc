#include "kernels/cpu/kernels.h"

#include <algorithm>

#include "kernels/cpu/grain.h"
#include "kernels/formulas/spectral.h"

namespace spectrad::cpu {
namespace {

// The first index after `start` with another value; n if there is none, or the work has stopped.
template <typename Real>
std::int64_t PlateauEnd(const Real* run, std::int64_t start, std::int64_t n, Workers& workers) {
  constexpr std::int64_t kAtOnce = 1 << 16;
  for (std::int64_t i = start + 1; i < n; ++i) {
    if (run[i] != run[start]) return i;
    if (i % kAtOnce == 0 && !workers.Proceed()) break;
  }
  return n;
}

template <typename Real>
void Pick(const PickPeaks& pick, std::int64_t number, std::byte* const* buffers,
          std::int32_t* cells, Workers& workers) {
  const Real* run = reinterpret_cast<const Real*>(buffers[pick.source]) + number * pick.n;
  const Real* heights =
      reinterpret_cast<const Real*>(buffers[pick.heights]) + number * pick.candidates;
  const std::int64_t* starts =
      reinterpret_cast<const std::int64_t*>(buffers[pick.starts]) + number * pick.candidates;
  const PeakResults<Real> results(pick, number, buffers[pick.values], buffers[pick.indices],
                                  buffers[pick.positions]);
  if (!workers.ForEach(PeakCells::CountFor(pick), [&](std::int64_t i) { cells[i] = -1; })) return;
  const PeakCells kept = {cells, pick.distance};
  std::int64_t place = 0;
  workers.InSteps(pick.candidates, [&](std::int64_t i, std::int64_t end) {
    for (; i < end && place < pick.k && heights[i] > -INFINITY; ++i) {
      const std::int64_t index = (starts[i] + PlateauEnd(run, starts[i], pick.n, workers) - 1) / 2;
      if (kept.Crowds(index)) continue;
      kept.Keep(index);
      results.Set(place++, run, index);
    }
  });
  workers.ForEach(pick.k - place, [&](std::int64_t i) { results.Clear(place + i); });
}

}  // namespace

void RunPeaks(const MarkPeaks& mark, std::int64_t rows, std::byte* const* buffers,
              Workers& workers) {
  const auto* heights = reinterpret_cast<const double*>(buffers[mark.height]);
  VisitPrecision(mark.dtype, [&]<typename Real>(Real) {
    workers.ParallelFor(
        rows * mark.runs, GrainFor(mark.Cost() / mark.runs),
        [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t number = begin; number < end; ++number) {
            const Real* run = reinterpret_cast<const Real*>(buffers[mark.source]) + number * mark.n;
            Real* marks = reinterpret_cast<Real*>(buffers[mark.target]) + number * mark.n;
            const double height = heights[number / mark.runs];
            workers.ForEach(mark.n, [&](std::int64_t i) {
              const std::int64_t after =
                  Rises(mark, height, run, i) ? PlateauEnd(run, i, mark.n, workers) : mark.n;
              marks[i] = after < mark.n && run[after] < run[i] ? run[i] : -INFINITY;
            });
          }
        });
  });
}

void RunPeaks(const PickPeaks& pick, std::int64_t rows, std::byte* const* buffers,
              Workers& workers) {
  const auto pick_run = VisitPrecision(pick.dtype, []<typename Real>(Real) { return &Pick<Real>; });
  workers.ParallelFor(
      rows * pick.runs, GrainFor(pick.Cost() / pick.runs),
      [&](std::int64_t begin, std::int64_t end) {
        const AlignedBytes cells =
            workers.Allocate(PeakCells::CountFor(pick) * sizeof(std::int32_t));
        for (std::int64_t number = begin; number < end && cells != nullptr; ++number) {
          pick_run(pick, number, buffers, reinterpret_cast<std::int32_t*>(cells.get()), workers);
        }
      });
}

}  // namespace spectrad::cpu
