// The whole Segments primitive in one kernel, for the common lengths in single precision.
//
// Around cuFFT, each segment would cross the memory system four times as complex floats. Here only
// the raw samples are read, and a fold writes little: a team of threads takes one partial of one
// signal, and keeps each segment and the running fold in registers. A real signal is transformed as
// a complex one, since the kernel has arithmetic to spare.

#include <algorithm>
#include <bit>

#include "kernels/cuda/segments/block_fft.cuh"
#include "kernels/cuda/segments/passes.h"
#include "kernels/cuda/team_fold.cuh"
#include "kernels/formulas/spectral.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// A float holds the fold of this many segments before it goes into the target's double.
constexpr int kSegmentsPerFlush = 32;

// A thread's share of a segment's *size*, which sets its shift. That is the sum of all magnitudes
// over 2^14, so it cannot overflow, and is at most 2^14 times below the largest. A sum is quicker
// than a maximum.
template <bool kComplex>
constexpr float SizeOf(const Complex32 (&z)[16]) {
  float re = 0, im = 0;
#pragma unroll
  for (int j = 0; j < 16; ++j) {
    re += fabsf(z[j].re) * 0x1p-14F;
    if constexpr (kComplex) im += fabsf(z[j].im) * 0x1p-14F;
  }
  return re + im;
}

// Thread t of a team loads the samples t + j * kTeam, and zeros from `length` on. Returns their
// SizeOf(), or 1 if their type never needs a shift.
template <int kTeam>
constexpr float LoadSamples(Dtype dtype, const void* source, std::int64_t start, int t, int length,
                            Complex32 (&z)[16]) {
  float size = 1;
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
      if constexpr (kHasWideRange<T>) size = SizeOf<kIsComplex<T>>(z);
    }
  });
  return size;
}

// What a team adds up to fit a trend, which has a slope if kTerms is 2.
template <int kTerms>
struct alignas(8) Sums {
  // Of the samples, and of the samples times their times.
  Complex32 terms[kTerms];

  __device__ static Sums Join(Sums a, const Sums& b) {
#pragma unroll
    for (int i = 0; i < kTerms; ++i) a.terms[i] = SumOf(a.terms[i], b.terms[i]);
    return a;
  }
};

// A line near the one given, at a thread's sample j: start + j * step + rest. The first two are on
// a grid so coarse that their sum is exact, and `rest` is small. So subtracting them in that order
// rounds only small numbers.
struct RoughLine {
  __device__ RoughLine(float level, float slope, float first_time, int team, int length) {
    const float far = 8 * fabsf(level) + 4 * length * fabsf(slope);
    const auto on_grid = [&](float x) { return __fadd_rn(x, far) - far; };
    step = on_grid(slope * team);
    level = on_grid(level);
    start = on_grid(fmaf(step, first_time / team, level));
    rest = fmaf(step, first_time / team, level - start);
  }

  float start, step, rest;
};

// Takes the trend out of a segment, weighs it and divides it by 2^shift. Returns the shift.
//
// A float cannot hold the mean of large counts to a fraction of their noise, and doubles are slow
// on most GPUs. So this subtracts a rough trend, which is exact for such counts, and then the trend
// of what is left.
template <int kTeam, int kTerms>
__device__ __forceinline__ int DetrendAndWeigh(int length, const float* window, int t, float size,
                                               Complex32 (&z)[16]) {
  struct Rough {
    Sums<kTerms> sums;
    float size;
  };
  __shared__ Rough rough_warps[8];
  __shared__ Sums<kTerms> fine_warps[8];
  const float first_time = t - (length - 1) / 2.0F, n = length;
  const float per_sample = __frcp_rn(n);
  const float per_squared_time = length > 1 ? __frcp_rn(n * (n * n - 1) * (1.0F / 12)) : 0;
  // The sums come out as the level and the slope. Dividing each term keeps them from overflowing.
  // Sample j's time is first_time + j * kTeam; taking those two apart needs no register for each.
  const auto add_up = [&] {
    Complex32 level = {}, by_j = {};
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      level = SumOf(level, ProductOf(z[j], per_sample));
      if (j > 0) by_j = SumOf(by_j, ProductOf(z[j], j / 128.0F));
    }
    Sums<kTerms> sums = {level};
    if constexpr (kTerms == 2) {
      sums.terms[1] = SumOf(ProductOf(level, first_time * n * per_squared_time),
                            ProductOf(by_j, 128 * kTeam * per_squared_time));
    }
    return sums;
  };

  Rough rough = TeamFold(Rough{add_up(), size}, kTeam, rough_warps, [](Rough a, Rough b) {
    return Rough{Sums<kTerms>::Join(a.sums, b.sums), a.size + b.size};
  });
  const int shift = ShiftFor<float>(ExponentOf(rough.size));
  const float factor = PowerOfTwo<float>(-shift);
#pragma unroll
  for (int i = 0; i < kTerms; ++i) rough.sums.terms[i] = ProductOf(rough.sums.terms[i], factor);
  const auto subtract = [&](float Complex32::* part) {
    const float level = rough.sums.terms[0].*part;
    const RoughLine line(level, rough.sums.terms[kTerms - 1].*part, first_time, kTeam, length);
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      if (t + j * kTeam >= length) continue;
      z[j].*part = kTerms == 1
                       ? fmaf(z[j].*part, factor, -level)
                       : fmaf(z[j].*part, factor, -fmaf(line.step, j, line.start)) - line.rest;
    }
  };
  subtract(&Complex32::re);
  subtract(&Complex32::im);
  const Sums<kTerms> fine = TeamFold(add_up(), kTeam, fine_warps,
                                     [](auto a, auto b) { return Sums<kTerms>::Join(a, b); });
  Complex32 start = fine.terms[0];
  if constexpr (kTerms == 2) start = SumOf(start, ProductOf(fine.terms[1], first_time));
#pragma unroll
  for (int j = 0; j < 16; ++j) {
    z[j] = {z[j].re - start.re, z[j].im - start.im};
    if (kTerms == 2 && j > 0) {
      z[j] = SumOf(z[j], ProductOf(fine.terms[kTerms - 1], static_cast<float>(-j * kTeam)));
    }
    z[j] = ProductOf(z[j], t + j * kTeam < length ? window[t + j * kTeam] : 0);
  }
  return shift;
}

// The same without a trend. A sample that the window hides has no say in the shift.
template <int kTeam>
__device__ __forceinline__ int Weigh(int length, const float* window, int t, bool wide_range,
                                     Complex32 (&z)[16]) {
  __shared__ float warps[8];
#pragma unroll
  for (int j = 0; j < 16; ++j) {
    z[j] = ProductOf(z[j], t + j * kTeam < length ? window[t + j * kTeam] : 0);
  }
  if (!wide_range) return 0;
  const float size =
      TeamFold(SizeOf<true>(z), kTeam, warps, [](float a, float b) { return a + b; });
  const int shift = ShiftFor<float>(ExponentOf(size));
  if (shift != 0) {
#pragma unroll
    for (int j = 0; j < 16; ++j) z[j] = ProductOf(z[j], PowerOfTwo<float>(-shift));
  }
  return shift;
}

__device__ __forceinline__ void Prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// What one launch does. A team has a partial, and takes one of its segments in each round.
struct FusedPart {
  std::uint64_t first_team, end_team;
  std::int64_t first_round, end_round;
};

// Parts of about 2^31 points, which take some milliseconds. They end where a fold is flushed
// anyway.
class FusedSchedule {
 public:
  FusedSchedule(const Segments& segments, std::int64_t rows)
      : teams_(rows * segments.signals * segments.partials),
        rounds_(CeilDiv(segments.count, segments.partials)) {
    const std::int64_t flushes =
        (std::int64_t{1} << 31) / kSegmentsPerFlush / segments.plan.points();
    part_teams_ = std::min(teams_, flushes);
    // Few teams leave most of the GPU idle, and then the rounds alone set the time.
    part_rounds_ = kSegmentsPerFlush * std::min<std::int64_t>(flushes / part_teams_, 64);
  }

  std::int64_t parts() const {
    return CeilDiv(teams_, part_teams_) * CeilDiv(rounds_, part_rounds_);
  }

  FusedPart At(std::int64_t part) const {
    const std::int64_t team = part % CeilDiv(teams_, part_teams_) * part_teams_;
    const std::int64_t round = part / CeilDiv(teams_, part_teams_) * part_rounds_;
    return {static_cast<std::uint64_t>(team),
            static_cast<std::uint64_t>(std::min(teams_, team + part_teams_)), round,
            std::min(rounds_, round + part_rounds_)};
  }

 private:
  const std::int64_t teams_;
  const std::int64_t rounds_;
  std::int64_t part_teams_;
  std::int64_t part_rounds_;
};

// Without padding, no sample's place needs a test, which saves up to a sixth of the time.
template <int N, Detrend kDetrend, bool kPadded>
__global__ void __launch_bounds__(256, 2)
    TransformSegments(const __grid_constant__ Segments segments, const FusedPart part, int bins,
                      bool wide_range, const std::byte* source, const float* windows,
                      const WindowRef* refs, void* target) {
  constexpr int kTeam = BlockFft<N>::kTeam;
  __shared__ BlockFft<N> fft;
  fft.Prepare();
  __syncthreads();
  const int t = threadIdx.x % kTeam, length = kPadded ? segments.length : N;
  // A team without work goes through the motions, since the block's barriers need it.
  const std::uint64_t number = part.first_team + (blockIdx.x * 256 + threadIdx.x) / kTeam;
  const std::uint64_t team = min(number, part.end_team - 1), signal = team / segments.partials;
  const std::int64_t partial = team - signal * segments.partials;
  const std::int64_t row = refs[signal / segments.signals].row;
  const float* window = windows + row * length;
  const int sample_bytes = VisitDtype(segments.dtype, [](auto x) { return sizeof(x); });
  const int window_exponent = refs[row].exponent;
  // Calls `visit(j, bin, gain)`, where `gain` is that for the bin's power.
  const auto each_power = [&]<typename To>(To, int shift, auto visit) {
    const Gain<To> edge(PowerExponent(segments, window_exponent + shift, 0));
    const Gain<To> inner(PowerExponent(segments, window_exponent + shift, 1));
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      if (t + j * kTeam < bins) visit(j, t + j * kTeam, j % 8 == 0 && t == 0 ? edge : inner);
    }
  };

  // The fold of `held` segments with one shift, which the target does not have yet.
  float folded[16] = {};
  int held = 0, held_shift = 0;
  bool target_is_empty = part.first_round == 0;
  const auto flush = [&] {
    each_power(double{}, held_shift, [&](int j, int bin, Gain<double> gain) {
      double& stored = static_cast<double*>(target)[team * bins + bin];
      stored = target_is_empty ? gain(folded[j]) : FoldIn(segments.fold, stored, gain(folded[j]));
    });
    held = 0;
    target_is_empty = false;
  };

#pragma unroll 1
  for (std::int64_t round = part.first_round; round < part.end_round; ++round) {
    const std::int64_t segment = partial + round * segments.partials;
    const std::int64_t start =
        signal * segments.n + min(segment, segments.count - 1) * segments.hop;
    Complex32 z[16] = {};
    const float size = LoadSamples<kTeam>(segments.dtype, source, start, t, length, z);
    // There are few warps to hide the wait for the next segment, so ask for it now.
    if (segment + segments.partials < segments.count && t * 128 < length * sample_bytes) {
      Prefetch(source + (start + segments.partials * segments.hop) * sample_bytes + t * 128);
    }
    int shift = 0;
    if constexpr (kDetrend == Detrend::kNone) {
      shift = Weigh<kTeam>(length, window, t, wide_range, z);
    } else {
      constexpr int kTerms = kDetrend == Detrend::kLinear ? 2 : 1;
      shift = DetrendAndWeigh<kTeam, kTerms>(length, window, t, size, z);
    }
    fft.Run(z, /*after_barrier=*/kDetrend != Detrend::kNone);
    if (number >= part.end_team || segment >= segments.count) continue;

    const std::int64_t line = (signal * segments.count + segment) * bins;
    if (segments.output == Segments::Output::kSpectrum) {
      const Gain<float> gain(window_exponent + shift);
#pragma unroll
      for (int j = 0; j < 16; ++j) {
        if (t + j * kTeam < bins)
          static_cast<Complex32*>(target)[line + t + j * kTeam] = gain(z[j]);
      }
    } else if (segments.output == Segments::Output::kPower) {
      each_power(float{}, shift, [&](int j, int bin, Gain<float> gain) {
        static_cast<float*>(target)[line + bin] = gain(PowerOf(z[j]));
      });
    } else {
      if (held > 0 && (shift != held_shift || round % kSegmentsPerFlush == 0)) flush();
      if (held++ == 0) {
        held_shift = shift;
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] = PowerOf(z[j]);
      } else if (segments.fold == Fold::Kind::kSum) {
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] += PowerOf(z[j]);
      } else {
#pragma unroll
        for (int j = 0; j < 16; ++j) folded[j] = FoldIn(segments.fold, folded[j], PowerOf(z[j]));
      }
    }
  }
  if (held > 0) flush();
}

template <int N, Detrend kDetrend>
auto* KernelFor(const Segments& segments) {
  return segments.length < N ? TransformSegments<N, kDetrend, true>
                             : TransformSegments<N, kDetrend, false>;
}

template <int N>
auto* KernelOfLength(const Segments& segments) {
  if (segments.detrend == Detrend::kNone) return KernelFor<N, Detrend::kNone>(segments);
  if (segments.detrend == Detrend::kLinear) return KernelFor<N, Detrend::kLinear>(segments);
  return KernelFor<N, Detrend::kConstant>(segments);
}

}  // namespace

bool CanFuse(const Segments& segments) {
  const std::uint64_t n = segments.plan.points();
  return !segments.plan.double_precision && std::has_single_bit(n) && n >= 256 && n <= 4096;
}

std::int64_t FusedParts(const Segments& segments, std::int64_t rows) {
  return FusedSchedule(segments, rows).parts();
}

cudaError_t EnqueueFused(const Segments& segments, const KernelCall& call) {
  const std::int64_t n = segments.plan.points();
  const FusedPart part = FusedSchedule(segments, call.rows).At(call.part);
  const std::array kernels = {KernelOfLength<256>, KernelOfLength<512>, KernelOfLength<1024>,
                              KernelOfLength<2048>, KernelOfLength<4096>};
  auto* kernel = kernels[std::countr_zero<std::uint64_t>(n / 256)](segments);
  const bool wide_range =
      VisitDtype(segments.dtype, []<typename T>(T) { return kHasWideRange<T>; });
  kernel<<<CeilDiv(part.end_team - part.first_team, 4096 / n), 256, 0, call.stream>>>(
      segments, part, segments.plan.bins(), wide_range, call.buffers[segments.source],
      reinterpret_cast<const float*>(call.buffers[segments.window]),
      reinterpret_cast<const WindowRef*>(call.buffers[segments.window_refs]),
      call.buffers[segments.target]);
  return cudaGetLastError();
}

}  // namespace spectrad::cuda
