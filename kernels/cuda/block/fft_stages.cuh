// The stages of a transform that are not Moves.
//
// The passes work in place, so a line needs no second buffer. A forward transform decimates in
// frequency, and leaves the bins in digit-reversed order. An inverse one takes them in that order,
// and undoes the same passes backward. Nothing is ever reordered: tables say where each point lies.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_FFT_STAGES_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_FFT_STAGES_CUH_

#include "kernels/cuda/block/block.cuh"
#include "kernels/cuda/block/butterflies.cuh"

namespace spectrad::cuda::block {

// A radix too large for registers, as PrimeDft() does it. The sums and differences go to the spare
// room first, and each thread then computes a few pairs of results from all of them.
template <typename Real>
__device__ __forceinline__ void RunPrimeButterflies(const PrimeButterflies& prime,
                                                    const Block<Real>& block) {
  const Butterflies& pass = prime.pass;
  const TeamMember member = block.Across();
  Complex<Real>* line = block.Points(member);
  const int radix = pass.radix, half = radix / 2, groups = half / kPrimePairs + 1;
  const float per_count = 1.0F / prime.count;
  // Calls `visit(i, points, spare)` for each butterfly and each i below `parts`.
  const auto for_each = [&](int parts, auto visit) {
#pragma unroll 1
    for (int item = member.t; member.active && item < parts * prime.count; item += block.team()) {
      const int i = (item + 0.5F) * per_count, j = item - i * prime.count;
      visit(i, line + FromTable(pass.offsets + j), line + prime.spare + j * radix);
    }
  };
  for_each(half + 1, [&](int r, const Complex<Real>* points, Complex<Real>* spare) {
    const Complex<Real> a = points[r * pass.stride];
    if (r == 0) {
      spare[0] = a;
      return;
    }
    const Complex<Real> b = points[(radix - r) * pass.stride];
    spare[r] = a + b;
    spare[radix - r] = pass.inverse ? b - a : a - b;
  });
  __syncthreads();
  for_each(groups, [&](int group, Complex<Real>* points, const Complex<Real>* spare) {
    static_assert(sizeof(RootPowers<Real>) == kPrimePairs * sizeof(Complex<Real>));
    const auto* roots = static_cast<const RootPowers<Real>*>(pass.roots) + group * half - 1;
    Complex<Real> even[kPrimePairs], odd[kPrimePairs] = {};
#pragma unroll
    for (int i = 0; i < kPrimePairs; ++i) even[i] = spare[0];
#pragma unroll 2
    for (int r = 1; r <= half; ++r) {
      const RootPowers<Real> root = FromTable(roots + r);
      const Complex<Real> sum = spare[r], difference = spare[radix - r];
#pragma unroll
      for (int i = 0; i < kPrimePairs; ++i) {
        even[i] = AddProduct(sum, root.of[i].re, even[i]);
        odd[i] = AddProduct(difference, -root.of[i].im, odd[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kPrimePairs; ++i) {
      const int k = group * kPrimePairs + i;
      if (k > half) break;
      points[k * pass.stride] = k == 0 ? even[i] : even[i] + QuarterTurn<false>(odd[i]);
      if (k > 0) points[(radix - k) * pass.stride] = even[i] - QuarterTurn<false>(odd[i]);
    }
  });
}

// Bins k and n / 2 - k depend on each other alone, so a thread replaces both.
template <bool kUntangle, typename Real>
__device__ __forceinline__ void RunRealBins(const RealBins& bins, const Block<Real>& block) {
  const TeamMember member = block.Across();
  if (!member.active) return;
  Complex<Real>* line = block.Points(member);
  const auto* roots = static_cast<const Complex<Real>*>(bins.roots);
  const int half = bins.n / 2, team = block.team();
  if (member.t == 0) {
    Complex<Real>& dc = line[FromTable(bins.positions)];
    Complex<Real>& nyquist = line[FromTable(bins.positions + half)];
    if (kUntangle) {
      nyquist = Untangled(dc, dc, FromTable(roots + half));
      dc = Untangled(dc, dc, FromTable(roots));
    } else {
      dc = {dc.re + nyquist.re, dc.re - nyquist.re};
    }
  }
#pragma unroll 4
  for (int k = member.t + 1; k <= half / 2; k += team) {
    Complex<Real>& low = line[FromTable(bins.positions + k)];
    Complex<Real>& high = line[FromTable(bins.positions + (half - k))];
    const Complex<Real> a = low, b = high, root = FromTable(roots + k);
    if (kUntangle) {
      high = Untangled(b, a, {-root.re, root.im});
      low = Untangled(a, b, root);
    } else {
      const Complex<Real> even = a + Conjugate(b),
                          odd = QuarterTurn<true>(Rotate<true>(a - Conjugate(b), root));
      low = even + odd;
      high = Conjugate(even - odd);
    }
  }
}

template <typename Real>
__device__ __forceinline__ void RunMirror(const RealBins& bins, const Block<Real>& block) {
  const TeamMember member = block.Across();
  Complex<Real>* line = block.Points(member);
  for (int k = member.t; member.active && 2 * k < bins.n; k += block.team()) {
    const Complex<Real> bin = line[FromTable(bins.positions + k)];
    line[FromTable(bins.positions + (k == 0 ? 0 : bins.n - k))] = {bin.re, k == 0 ? 0 : -bin.im};
  }
}

template <typename Real>
__device__ __forceinline__ void RunClearImaginary(const ClearImaginary& clear,
                                                  const Block<Real>& block) {
  const TeamMember member = block.Across();
  if (!member.active || member.t > 0) return;
  const int line = block.task.lines_per_transform.Remainder(block.NumberOf(member));
  if (clear.line >= 0 && line != clear.line) return;
  block.Points(member)[FromTable(clear.positions + clear.point)].im = 0;
}

// Call it only if some thread has seen an unusual number.
template <typename Real>
__device__ __forceinline__ void RunGuard(const Guard& guard, const Block<Real>& block) {
  const TeamMember member = block.Along();
  const auto for_each = [&](auto visit) {
#pragma unroll 1
    for (int k = member.t; member.active && k < guard.points; k += block.team()) {
      visit(block.Points(member)[FromTable(guard.positions + k)]);
    }
  };
  int largest = -kMaxExponent<Real>;
  for_each(
      [&](Complex<Real> z) { largest = max(largest, max(ExponentOf(z.re), ExponentOf(z.im))); });
  const int shift = ShiftFor<Real>(
      block.FoldTeam(member, largest, -kMaxExponent<Real>, [](int a, int b) { return max(a, b); }));
  for_each([&](Complex<Real>& z) { z = z * PowerOfTwo<Real>(-shift); });
  if (member.active && member.t == 0) block.State(member).shift = shift;
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_FFT_STAGES_CUH_
