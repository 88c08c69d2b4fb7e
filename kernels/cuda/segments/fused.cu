// The whole Segments primitive in one kernel, for the common lengths in single precision.
//
// Around cuFFT, each segment would cross the memory system four times as complex floats. Here only
// the raw samples are read, and a fold writes little: a team of threads takes one lane of one
// signal, and keeps each segment and the running fold in registers. A real signal is transformed as
// a complex one, since the kernel has arithmetic to spare.

#include <bit>

#include "kernels/cuda/segments/block_fft.cuh"
#include "kernels/cuda/segments/passes.h"
#include "kernels/cuda/segments/team_sum.cuh"
#include "kernels/program/spectral_formulas.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// A float holds the fold of this many segments before it goes into the target's double.
constexpr int kSegmentsPerFlush = 32;

// Thread t of a team loads the samples t + j * kTeam, and zeros from `length` on.
template <int kTeam>
constexpr void LoadSamples(Dtype dtype, const void* source, std::int64_t start, int t, int length,
                           Complex32 (&z)[16]) {
  VisitDtype(dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<RealOf<T>, float>) {
      const T* samples = static_cast<const T*>(source) + start + t;
      T loaded[16] = {};
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        if (t + j * kTeam < length) loaded[j] = samples[j * kTeam];
      }
#pragma unroll
      for (int j = 0; j < 16; ++j)
        z[j] = t + j * kTeam < length ? Convert<Complex32>(loaded[j]) : Complex32{};
    }
  });
}

template <int kTeam>
__device__ __forceinline__ void DetrendAndWeigh(const Segments& segments, const float* window,
                                                int t, Complex32 (&z)[16]) {
  __shared__ Complex32 warp_sums[2][8];
  const int length = segments.length;
  const float first_time = Trend<float>::TimeOf(t, length);
  Complex32 sum = {}, moment = {};
  if (segments.detrend != Detrend::kNone) {
#pragma unroll
    for (int j = 0; j < 16; ++j) sum = {sum.re + z[j].re, sum.im + z[j].im};
    sum = TeamSum(sum, kTeam, warp_sums[0]);
  }
  if (segments.detrend == Detrend::kLinear) {
    const Complex32 mean = {sum.re / length, sum.im / length};
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const float time = t + j * kTeam < length ? first_time + j * kTeam : 0;
      moment = {moment.re + (z[j].re - mean.re) * time, moment.im + (z[j].im - mean.im) * time};
    }
    moment = TeamSum(moment, kTeam, warp_sums[1]);
  }
  const auto trend = Trend<float>::Fit(segments, sum, moment);
#pragma unroll
  for (int j = 0; j < 16; ++j) {
    z[j] = trend.Weigh(z[j], first_time + j * kTeam,
                       t + j * kTeam < length ? window[t + j * kTeam] : 0);
  }
}

template <int N>
__global__ void __launch_bounds__(256, 2)
    TransformSegments(const __grid_constant__ Segments segments, std::uint64_t teams, int bins,
                      const void* source, const float* windows, void* target) {
  constexpr int kTeam = BlockFft<N>::kTeam;
  __shared__ BlockFft<N> fft;
  fft.Prepare();
  __syncthreads();
  const int t = threadIdx.x % kTeam;
  // A team without work goes through the motions, since the block's barriers need it.
  const std::uint64_t number = (blockIdx.x * std::uint64_t{256} + threadIdx.x) / kTeam;
  const std::uint64_t team = min(number, teams - 1), signal = team / segments.lanes;
  const std::int64_t lane = team - signal * segments.lanes;
  const float* window = windows + signal / segments.signals * segments.window_stride;
  const auto each_bin = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const int bin = t + j * kTeam;
      if (bin < bins) visit(j, bin, segments.doubles && bin % (N / 2) != 0 ? 2.0F : 1.0F);
    }
  };

  float folded[16] = {};
  std::int64_t round = 0;
#pragma unroll 1
  for (std::int64_t segment = lane; segment - lane < segments.count;
       segment += segments.lanes, ++round) {
    Complex32 z[16] = {};
    LoadSamples<kTeam>(segments.dtype, source,
                       signal * segments.n + min(segment, segments.count - 1) * segments.hop, t,
                       segments.length, z);
    DetrendAndWeigh<kTeam>(segments, window, t, z);
    fft.Run(z);
    if (number >= teams || segment >= segments.count) continue;

    const std::int64_t line = (signal * segments.count + segment) * bins;
    if (segments.output == Segments::Output::kSpectrum) {
      each_bin([&](int j, int bin, float) { static_cast<Complex32*>(target)[line + bin] = z[j]; });
    } else if (segments.output == Segments::Output::kPower) {
      each_bin([&](int j, int bin, float sides) {
        static_cast<float*>(target)[line + bin] = PowerOf(z[j]) * sides;
      });
    } else {
      if (round % kSegmentsPerFlush == 0) {
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] = PowerOf(z[j]);
      } else if (segments.fold == Fold::Kind::kSum) {
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] += PowerOf(z[j]);
      } else {
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] = FoldIn(segments.fold, folded[j], PowerOf(z[j]));
      }
      if ((round + 1) % kSegmentsPerFlush != 0 && segment + segments.lanes < segments.count)
        continue;
      each_bin([&](int j, int bin, float sides) {
        double& stored = static_cast<double*>(target)[team * bins + bin];
        const double own = static_cast<double>(folded[j]) * sides;
        stored = round < kSegmentsPerFlush ? own : FoldIn(segments.fold, stored, own);
      });
    }
  }
}

}  // namespace

bool CanFuse(const Segments& segments) {
  const std::uint64_t n = segments.plan.points();
  return !segments.plan.double_precision && std::has_single_bit(n) && n >= 256 && n <= 4096;
}

cudaError_t EnqueueFused(const Segments& segments, const KernelCall& call) {
  const std::int64_t n = segments.plan.points(),
                     teams = call.rows * segments.signals * segments.lanes;
  const decltype(&TransformSegments<256>) kernels[] = {
      TransformSegments<256>, TransformSegments<512>, TransformSegments<1024>,
      TransformSegments<2048>, TransformSegments<4096>};
  kernels[std::countr_zero<std::uint64_t>(n /
                                          256)]<<<CeilDiv(teams, 4096 / n), 256, 0, call.stream>>>(
      segments, teams, segments.plan.bins(), call.buffers[segments.source],
      reinterpret_cast<const float*>(call.buffers[segments.window]), call.buffers[segments.target]);
  return cudaGetLastError();
}

}  // namespace spectrad::cuda
