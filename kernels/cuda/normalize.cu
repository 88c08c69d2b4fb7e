// Normalizing reads a run once for its largest exponent, and again, from the cache, to copy it.

#include "kernels/cuda/normalize.h"

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/sweep.cuh"
#include "kernels/formulas/exponents.h"

namespace spectrad::cuda {
namespace {

template <typename Real>
__global__ void __launch_bounds__(1024)
    NormalizeRuns(Sweep sweep, const Real* __restrict__ source, Real scale, FactoredRuns runs) {
  const Real* __restrict__ from = source + sweep.run() * runs.n;
  Real* __restrict__ to = static_cast<Real*>(runs.values) + sweep.run() * runs.n;
  int largest = 0;
  if (!sweep.Largest(runs.n, largest, [&](std::int64_t i) { return ExponentOf(from[i]); })) return;
  const int shift = ShiftFor<Real>(largest);
  sweep.ForEach(runs.n,
                [&](std::int64_t i) { to[i] = from[i] * PowerOfTwo<Real>(-shift) * scale; });
  if (sweep.leads()) static_cast<Real*>(runs.factors)[sweep.run()] = PowerOfTwo<Real>(shift);
}

template <typename Real>
__global__ void __launch_bounds__(1024) ApplyFactors(Sweep sweep, FactoredRuns runs) {
  const Real factor = static_cast<const Real*>(runs.factors)[sweep.run()];
  Real* values = static_cast<Real*>(runs.values) + sweep.run() * runs.n;
  if (factor != 1) sweep.ForEach(runs.n, [&](std::int64_t i) { values[i] *= factor; });
}

template <typename Real>
__global__ void __launch_bounds__(1024)
    WriteShifts(Sweep sweep, const Real* __restrict__ source, FindShifts find, Real* factors,
                Real* inverses) {
  const Real* __restrict__ from = source + find.StartOf(sweep.run());
  int largest = 0;
  if (!sweep.Largest(find.n, largest, [&](std::int64_t i) { return ExponentOf(from[i]); })) return;
  if (!sweep.leads()) return;
  factors[sweep.run()] = PowerOfTwo<Real>(ShiftFor<Real>(largest));
  inverses[sweep.run()] = PowerOfTwo<Real>(-ShiftFor<Real>(largest));
}

}  // namespace

cudaError_t EnqueueNormalize(const void* source, double scale, const FactoredRuns& runs,
                             std::byte* scratch, cudaStream_t stream) {
  return VisitPrecision(runs.dtype, [&]<typename Real>(Real) {
    return Sweep::Launch(NormalizeRuns<Real>, runs.count, runs.n, /*width=*/1, /*totals=*/1,
                         scratch, stream, static_cast<const Real*>(source),
                         static_cast<Real>(scale), runs);
  });
}

cudaError_t EnqueueApplyFactors(const FactoredRuns& runs, cudaStream_t stream) {
  return VisitPrecision(runs.dtype, [&]<typename Real>(Real) {
    return Sweep::Launch(ApplyFactors<Real>, runs.count, runs.n, /*width=*/1, /*totals=*/0, nullptr,
                         stream, runs);
  });
}

cudaError_t EnqueueKernel(const FindShifts& find, const KernelCall& call) {
  return VisitPrecision(find.dtype, [&]<typename Real>(Real) {
    return Sweep::Launch(WriteShifts<Real>, call.rows * find.runs, find.n, /*width=*/1,
                         /*totals=*/1, call.scratch, call.stream,
                         ElementsOf<const Real>(call.buffers, find.source), find,
                         ElementsOf<Real>(call.buffers, find.factors),
                         ElementsOf<Real>(call.buffers, find.inverses));
  });
}

}  // namespace spectrad::cuda
