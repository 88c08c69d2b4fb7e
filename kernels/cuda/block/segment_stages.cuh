// The stage and the actions that only Segments has: the trend and the window before the FFT, and
// the powers and their fold over time after it.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_SEGMENT_STAGES_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_SEGMENT_STAGES_CUH_

#include "kernels/cuda/block/fragment.cuh"
#include "kernels/formulas/arithmetic.h"
#include "kernels/formulas/trend.h"

namespace spectrad::cuda::block {

// Calls `visit(k, point)` for each of a thread's points of a line. Their loads overlap.
template <typename Real, typename Visit>
__device__ __forceinline__ void ForEachPoint(const Block<Real>& block, TeamMember member,
                                             const std::uint16_t* positions, int points,
                                             Visit visit) {
  Complex<Real>* line = block.Points(member);
#pragma unroll 8
  for (int k = member.active ? member.t : points; k < points; k += block.team()) {
    visit(k, line[FromTable(positions + k)]);
  }
}

// The trend is summed in double precision.
template <typename Real>
__device__ __forceinline__ void RunFindTrend(const FindTrend& find, const Block<Real>& block) {
  const TeamMember member = block.Along();
  const int length = find.length, halves = find.halves, points = (length + halves) >> halves;
  // The times of a point's two parts.
  const auto times = [&](int k) {
    const double time = Trend::TimeOf(k << halves, length);
    return Complex<double>{time, time + halves};
  };
  const auto mean = [&](double divisor, auto term) {
    Complex<double> sum = {};
    ForEachPoint(block, member, find.positions, points,
                 [&](int k, Complex<Real> z) { sum = sum + term(k, Complex<double>{z.re, z.im}); });
    sum = block.FoldTeam(member, sum, {}, [](auto a, auto b) { return a + b; });
    if (halves) sum.re = sum.im = sum.re + sum.im;
    // Only the first thread of a line needs a level alone.
    return find.linear || member.t == 0 ? Complex<double>{sum.re / divisor, sum.im / divisor} : sum;
  };
  Trend trend = {.level = mean(length, [](int, Complex<double> z) { return z; })};
  if (find.linear) {
    __syncthreads();
    trend.slope = mean(Trend::SquaredTimes(length), [&](int k, Complex<double> z) {
      z = trend.WithoutLevel(z);
      return Complex<double>{z.re * times(k).re,
                             (k << halves) + halves < length ? z.im * times(k).im : 0};
    });
    ForEachPoint(block, member, find.positions, points, [&](int k, Complex<Real>& z) {
      z = {static_cast<Real>(z.re - trend.level.re - trend.slope.re * times(k).re),
           static_cast<Real>(z.im - trend.level.im - trend.slope.im * times(k).im)};
    });
  } else if (member.active && member.t == 0) {
    const Complex<Real> level = {static_cast<Real>(trend.level.re),
                                 static_cast<Real>(trend.level.im)};
    block.State(member).level = level;
    block.State(member).rest = {static_cast<Real>(trend.level.re - level.re),
                                static_cast<Real>(trend.level.im - level.im)};
  }
}

template <typename Real>
__device__ __forceinline__ void RunMultiplyWindow(const MultiplyWindow& windowing,
                                                  const Block<Real>& block, TeamMember member,
                                                  Fragment<Real>& fragment) {
  const std::uint32_t transform = block.task.first_transform + block.NumberOf(member);
  const std::int64_t row = __ldg(&windowing.refs[windowing.lines_per_row.Quotient(transform)].row);
  if (member.active && fragment.number == 0)
    block.State(member).window_exponent = __ldg(&windowing.refs[row].exponent);
  if (windowing.subtracts_level) {
    const Complex<Real> level = block.State(member).level, rest = block.State(member).rest;
    fragment.Change([&](Complex<Real> z) { return z - level - rest; });
  }
  const int halves = windowing.halves;
  const Real* window = static_cast<const Real*>(windowing.windows) + row * windowing.length +
                       (fragment.number << halves);
  const int step = fragment.fragments() << halves;
  const std::uint32_t firsts = fragment.MaskBefore((windowing.length + halves) >> halves);
  const auto first = [&](int i) { return firsts & 1U << i ? FromTable(window + i * step) : 0; };
  if (!halves)
    return fragment.JoinWith(first, [](Complex<Real> z, Real weight) { return z * weight; });
  const auto weigh_parts = [](Complex<Real> z, Complex<Real> weights) {
    return Complex<Real>{z.re * weights.re, z.im * weights.im};
  };
  if (windowing.length % 2 == 0) {
    const auto* pairs = reinterpret_cast<const Complex<Real>*>(window);
    return fragment.JoinWith(
        [&](int i) {
          return firsts & 1U << i ? FromTable(pairs + i * fragment.fragments()) : Complex<Real>{};
        },
        weigh_parts);
  }
  const std::uint32_t seconds = fragment.MaskBefore(windowing.length / 2);
  fragment.JoinWith(
      [&](int i) {
        return Complex<Real>{first(i), seconds & 1U << i ? FromTable(window + i * step + 1) : 0};
      },
      weigh_parts);
}

// The power of two that the line's spectrum lacks.
template <typename Real>
__device__ __forceinline__ int MissingExponent(const Block<Real>& block, TeamMember member) {
  return block.State(member).window_exponent + block.ShiftOrZero(member);
}

// Leaves each point's power in its real part.
template <typename Real>
__device__ __forceinline__ void TakePowers(bool doubles, Fragment<Real>& fragment) {
  const Real factor = doubles ? 2 : 1;
  fragment.ForEach([&](int i) {
    const Complex<Real> z = fragment.points[i].get();
    fragment.points[i] = Complex<Real>{
        fma(z.re, z.re, z.im * z.im) * (i == 0 && fragment.number == 0 ? 1 : factor), 0};
  });
}

template <typename Real>
__device__ __forceinline__ void FinishSegment(const Finish& finish, const Block<Real>& block,
                                              TeamMember member, Fragment<Real>& fragment) {
  const int exponent = MissingExponent(block, member);
  if (finish.action.kind == ActionKind::kAmplitude) return fragment.Change(Gain<Real>(exponent));
  TakePowers(finish.doubles, fragment);
  const Gain<Real> gain(2 * exponent - finish.headroom);
  fragment.Change([&](Complex<Real> z) { return Complex<Real>{gain(z.re), 0}; });
}

// A partial is a double in global memory, which the same thread changes in every round. So it takes
// its segments in order, and where a launch ends changes no bit. A sum uses atomic additions only
// because a thread need not wait for those.
template <typename Real>
__device__ __forceinline__ void RunAccumulate(const Accumulate& fold, const Block<Real>& block,
                                              TeamMember member, Fragment<Real>& fragment) {
  const std::int64_t round = block.task.first_round + block.round;
  if (fold.partials.Remainder(fragment.transform) + round * fold.partials.value >= fold.segments)
    return;
  double* partials =
      fold.target + std::int64_t{fragment.transform} * fold.bins + fragment.first_point;
  TakePowers(fold.doubles, fragment);
  const int exponent = 2 * MissingExponent(block, member) - fold.headroom;
  // Beyond these limits a float's power is out of range anyway, and one product is enough.
  const double factor = PowerOfTwo<double>(max(-1000, min(exponent, 800)));
  const Gain<double> gain(exponent);
  const auto for_each = [&](auto join) {
    fragment.ForEachIn(fragment.located, [&](int i) {
      const double power = WithPlainNan(fragment.points[i].get().re);
      join(partials[i * fragment.fragments()], sizeof(Real) == 4 ? power * factor : gain(power));
    });
  };
  if (round == 0) {
    for_each([](double& partial, double power) { partial = power; });
  } else if (fold.fold == FoldKind::kSum) {
    for_each([](double& partial, double power) { atomicAdd(&partial, power); });
  } else {
    for_each([&](double& partial, double power) { partial = FoldIn(fold.fold, partial, power); });
  }
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_SEGMENT_STAGES_CUH_
