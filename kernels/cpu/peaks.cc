#include "kernels/cpu/peaks.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/grain.h"
#include "kernels/program/spectral_formulas.h"

namespace spectrad::cpu {
namespace {

// The first index after `start` with another value, or n.
template <typename Real>
std::int64_t PlateauEnd(const Real* run, std::int64_t start, std::int64_t n) {
  return std::find_if(run + start, run + n, [&](Real x) { return x != run[start]; }) - run;
}

template <typename Real>
void Pick(const PickPeaks& pick, std::int64_t number, std::byte* const* buffers,
          std::vector<std::int32_t>& cells) {
  const Real* run = reinterpret_cast<const Real*>(buffers[pick.source]) + number * pick.n;
  const Real* heights =
      reinterpret_cast<const Real*>(buffers[pick.heights]) + number * pick.candidates;
  const std::int64_t* starts =
      reinterpret_cast<const std::int64_t*>(buffers[pick.starts]) + number * pick.candidates;
  const PeakResults<Real> results(pick, number, buffers[pick.values], buffers[pick.indices],
                                  buffers[pick.positions]);
  cells.assign(PeakCells::CountFor(pick), -1);
  const PeakCells kept = {cells.data(), pick.distance};
  std::int64_t place = 0;
  for (std::int64_t i = 0; i < pick.candidates && place < pick.k && heights[i] > -INFINITY; ++i) {
    const std::int64_t index = (starts[i] + PlateauEnd(run, starts[i], pick.n) - 1) / 2;
    if (kept.Crowds(index)) continue;
    kept.Keep(index);
    results.Set(place++, run, index);
  }
  for (; place < pick.k; ++place) results.Clear(place);
}

}  // namespace

void RunPeaks(const MarkPeaks& mark, std::int64_t rows, std::byte* const* buffers,
              WorkerPool& pool) {
  VisitPrecision(mark.dtype, [&]<typename Real>(Real) {
    pool.ParallelFor(
        rows * mark.runs, GrainFor(CostOf(mark) / mark.runs),
        [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t number = begin; number < end; ++number) {
            const Real* run = reinterpret_cast<const Real*>(buffers[mark.source]) + number * mark.n;
            Real* marks = reinterpret_cast<Real*>(buffers[mark.target]) + number * mark.n;
            for (std::int64_t i = 0; i < mark.n; ++i) {
              const std::int64_t after = Rises(mark, run, i) ? PlateauEnd(run, i, mark.n) : mark.n;
              marks[i] = after < mark.n && run[after] < run[i] ? run[i] : -INFINITY;
            }
          }
        });
  });
}

void RunPeaks(const PickPeaks& pick, std::int64_t rows, std::byte* const* buffers,
              WorkerPool& pool) {
  const auto pick_run = VisitPrecision(pick.dtype, []<typename Real>(Real) { return &Pick<Real>; });
  pool.ParallelFor(rows * pick.runs, GrainFor(CostOf(pick) / pick.runs),
                   [&](std::int64_t begin, std::int64_t end) {
                     std::vector<std::int32_t> cells;
                     for (std::int64_t number = begin; number < end; ++number)
                       pick_run(pick, number, buffers, cells);
                   });
}

}  // namespace spectrad::cpu
