// The passes around cuFFT, for segments of any length. A block frames a segment: it reads the
// samples once for their trend, and again from the cache to write them. Each sum of a fold has its
// own thread and is kept in double precision between tiles, so where a tile ends changes no bit.

#include "kernels/cuda/segments/passes.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/segments/team_sum.cuh"
#include "kernels/program/spectral_formulas.h"

namespace spectrad::cuda {
namespace {

// The threads of a block that goes through `length` elements.
int ThreadsFor(std::int64_t length) {
  return std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(length / 4, 32, 1024));
}

template <typename Real>
__global__ void __launch_bounds__(1024)
    WriteWindow(const Window window, const std::byte* taps, std::int64_t taps_bytes, Real* target) {
  __shared__ Complex<double> warp_sums[32];
  Real* weights = target + blockIdx.x * window.length;
  double sum = 0;
  for (std::int64_t i = threadIdx.x; i < window.length; i += blockDim.x) {
    weights[i] = WeightOf(window, taps + blockIdx.x * taps_bytes, i);
    sum += ScalingTerm(window, weights[i]);
  }
  const double factor = RootOfScaling(window, TeamSum<double>({sum, 0}, blockDim.x, warp_sums).re);
  for (std::int64_t i = threadIdx.x; i < window.length; i += blockDim.x) weights[i] *= factor;
}

template <typename T>
__global__ void __launch_bounds__(1024)
    WriteFrames(const Segments segments, std::uint64_t first, const T* source,
                const RealOf<T>* windows, RealOf<T>* frames) {
  using Real = RealOf<T>;
  __shared__ Complex<double> warp_sums[2][32];
  const std::uint64_t signal = (first + blockIdx.x) / segments.count,
                      segment = first + blockIdx.x - signal * segments.count;
  const T* samples = source + signal * segments.n + segment * segments.hop;
  const Real* window = windows + signal / segments.signals * segments.window_stride;
  const std::int64_t length = segments.length, points = segments.plan.lengths[2];
  Complex<double> sum = {}, moment = {};
  if (segments.detrend != Detrend::kNone) {
#pragma unroll 4
    for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
      const auto z = Convert<Complex<Real>>(samples[i]);
      sum = {sum.re + z.re, sum.im + z.im};
    }
    sum = TeamSum(sum, blockDim.x, warp_sums[0]);
  }
  if (segments.detrend == Detrend::kLinear) {
    const Complex<double> mean = {sum.re / length, sum.im / length};
    for (std::int64_t i = threadIdx.x; i < length; i += blockDim.x) {
      const auto z = Convert<Complex<Real>>(samples[i]);
      const double time = Trend<double>::TimeOf(i, length);
      moment = {moment.re + (z.re - mean.re) * time, moment.im + (z.im - mean.im) * time};
    }
    moment = TeamSum(moment, blockDim.x, warp_sums[1]);
  }
  const auto trend = Trend<Real>::Fit(segments, sum, moment);
  for (std::int64_t i = threadIdx.x; i < points; i += blockDim.x) {
    Complex<Real> z = {};
    if (i < length)
      z = trend.Weigh(Convert<Complex<Real>>(samples[i]), Trend<Real>::TimeOf(i, length),
                      window[i]);
    if (segments.plan.domain == PlanKey::Domain::kComplex) {
      reinterpret_cast<Complex<Real>*>(frames)[blockIdx.x * points + i] = z;
    } else {
      frames[blockIdx.x * points + i] = z.re;
    }
  }
}

template <typename Real>
struct Powers {
  Segments segments;
  SegmentTile tile;
  std::uint64_t bins;
  const Complex<Real>* spectra;
  std::byte* target;

  __device__ void operator()(std::uint64_t i) const {
    const std::uint64_t line = i / bins, bin = i - line * bins;
    const Real sides = SidesOf<Real>(segments, bin);
    if (segments.output == Segments::Output::kPower) {
      reinterpret_cast<Real*>(target)[tile.first * bins + i] = PowerOf(spectra[i]) * sides;
      return;
    }
    // The thread of a lane's first segment in the tile folds all that lane's segments there.
    const std::uint64_t lanes = segments.lanes, signal = (tile.first + line) / segments.count;
    const std::uint64_t segment = tile.first + line - signal * segments.count;
    if (segment >= lanes && line >= lanes) return;
    double& stored =
        reinterpret_cast<double*>(target)[(signal * lanes + segment % lanes) * bins + bin];
    double folded = PowerOf(spectra[i]) * sides;
    if (segment >= lanes) folded = FoldIn(segments.fold, stored, folded);
    const std::uint64_t end = min(tile.count - line, segments.count - segment);
#pragma unroll 4
    for (std::uint64_t ahead = lanes; ahead < end; ahead += lanes) {
      folded = FoldIn<double>(segments.fold, folded, PowerOf(spectra[i + ahead * bins]) * sides);
    }
    stored = folded;
  }
};

}  // namespace

cudaError_t EnqueueKernel(const Window& window, const KernelCall& call) {
  const bool taps = window.taps >= 0;
  return VisitPrecision(window.dtype, [&]<typename Real>(Real) {
    WriteWindow<<<taps ? call.rows : 1, ThreadsFor(window.length), 0, call.stream>>>(
        window, taps ? call.buffers[window.taps] : nullptr,
        window.length * BytesOf(window.taps_dtype),
        reinterpret_cast<Real*>(call.buffers[window.target]));
    return cudaGetLastError();
  });
}

cudaError_t EnqueueFrames(const Segments& segments, SegmentTile tile, std::byte* frames,
                          const KernelCall& call) {
  return VisitDtype(segments.dtype, [&]<typename T>(T) {
    WriteFrames<<<tile.count, ThreadsFor(segments.plan.points() / 2), 0, call.stream>>>(
        segments, tile.first, reinterpret_cast<const T*>(call.buffers[segments.source]),
        reinterpret_cast<const RealOf<T>*>(call.buffers[segments.window]),
        reinterpret_cast<RealOf<T>*>(frames));
    return cudaGetLastError();
  });
}

cudaError_t EnqueuePowers(const Segments& segments, SegmentTile tile, const std::byte* spectra,
                          const KernelCall& call) {
  const std::uint64_t bins = segments.plan.bins();
  return VisitPrecision(segments.dtype, [&]<typename Real>(Real) {
    return ForEach(
        tile.count * bins, call.stream,
        Powers<Real>{segments, tile, bins, reinterpret_cast<const Complex<Real>*>(spectra),
                     call.buffers[segments.target]});
  });
}

}  // namespace spectrad::cuda
