// The Move stage: the loop over fragments, and what each action does to one.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_

#include "kernels/cuda/block/chain_actions.cuh"
#include "kernels/cuda/block/segment_stages.cuh"

namespace spectrad::cuda::block {

template <typename Real>
__device__ __forceinline__ void RunLocate(int at, const Block<Real>& block, TeamMember member,
                                          Fragment<Real>& fragment) {
  const Locate& locate = Next<Locate>(block.launch, at);
  const Task& task = block.task;
  const LineIndexing& indexing = locate.indexing;
  std::uint32_t number = block.NumberOf(member);
  int line = 0;
  std::int64_t origin = indexing.first;
  if (task.lines_per_transform.value > 1 && !locate.local) {
    line = task.lines_per_transform.Remainder(number);
    number = task.lines_per_transform.Quotient(number);
    origin =
        std::int64_t{indexing.outer_step} * static_cast<int>(indexing.inner.Quotient(line)) +
        (indexing.first + indexing.inner_step * static_cast<int>(indexing.inner.Remainder(line)));
  }
  fragment.transform = task.first_transform + number;
  fragment.located = member.active ? fragment.MaskBefore(locate.points) : 0;
  fragment.point_step = fragment.fragments() * indexing.step;
  fragment.first_point = origin + fragment.number * indexing.step;
  if (!locate.limited) return;

  const Limits& limits = Next<Limits>(block.launch, at);
  const std::int64_t moved = limits.blocks.Remainder(fragment.transform) * limits.hop;
  const std::int64_t ahead = (task.first_round + block.round) * limits.round_step;
  const auto mask_before = [&](std::int64_t point) {
    const std::uint32_t distance =
        std::clamp<std::int64_t>(point - origin, 0, locate.points * indexing.step);
    return fragment.MaskBefore(indexing.step == 1 ? distance
                                                  : (distance + indexing.step - 1) / indexing.step);
  };
  fragment.located &= mask_before(std::min(limits.end, limits.last - moved - ahead)) &
                      ~mask_before(std::max(limits.begin, limits.first - moved));
  if (line < limits.first_line || line >= limits.end_line) fragment.located = 0;
  fragment.first_point += ahead;
}

// Calls `visit(radix)` with the radix as a constant, which lies from kLow to kHigh.
template <int kLow, int kHigh, typename Visit>
__device__ __forceinline__ void VisitRadix(int radix, Visit visit) {
  if constexpr (kLow == kHigh) {
    visit(std::integral_constant<int, kLow>());
  } else if (radix <= (kLow + kHigh) / 2) {
    VisitRadix<kLow, (kLow + kHigh) / 2>(radix, visit);
  } else {
    VisitRadix<(kLow + kHigh) / 2 + 1, kHigh>(radix, visit);
  }
}

// Where a butterfly's points come from, and where they go.
enum class Way { kInPlace, kIntoFragment, kFromFragment };

// `kChoice` is the radix, or kAny.
template <Way kWay, int kChoice, typename Real>
__device__ __forceinline__ void RunButterfly(const Butterflies& pass, Complex<Real>* line,
                                             Fragment<Real>& fragment) {
  Complex<Real>* slots = line + FromTable(pass.offsets + fragment.number);
  const auto* roots = static_cast<const RootPowers<Real>*>(pass.roots);
  const auto run = [&](auto radix, auto inverse) {
    constexpr int kRadix = decltype(radix)::value;
    constexpr bool kInverse = decltype(inverse)::value;
    // Only a forward transform's first pass, and an inverse one's last, has both a fragment and
    // roots.
    const bool rotates =
        kWay != (kInverse ? Way::kFromFragment : Way::kIntoFragment) && pass.rotates;
    RootPowers<Real> root = {};
    if (rotates) root = FromTable(roots + fragment.number);
    Complex<Real> v[kRadix];
#pragma unroll
    for (int r = 0; r < kRadix; ++r)
      v[r] = kWay == Way::kFromFragment ? fragment.points[r].get() : slots[r * pass.stride];
    if (kInverse && rotates) RotateByPowers<kRadix, true>(v, root);
    Dft<kRadix, kInverse>(v);
    if (!kInverse && rotates) RotateByPowers<kRadix, false>(v, root);
    const int stride = Anew<int>(pass.stride);
#pragma unroll
    for (int r = 0; r < kRadix; ++r) {
      if (kWay == Way::kIntoFragment) {
        fragment.points[r] = v[r];
      } else {
        slots[r * stride] = v[r];
      }
    }
  };
  constexpr int kLow = kChoice == kAny ? 2 : kChoice, kHigh = kChoice == kAny ? kHeld : kChoice;
  VisitRadix<kLow, kHigh>(pass.radix, [&](auto radix) {
    pass.inverse ? run(radix, std::true_type()) : run(radix, std::false_type());
  });
}

// A minimum is taken as the maximum of the negatives.
template <typename Real>
__device__ __forceinline__ void FoldExtreme(bool minimum, const Fragment<Real>& fragment,
                                            Real& extreme) {
  Real largest = extreme;
  fragment.ForEachIn(fragment.located, [&](int i) {
    largest = FoldIn(FoldKind::kMax, largest,
                     minimum ? -fragment.points[i].get().re : fragment.points[i].get().re);
  });
  extreme = largest;
}

// Runs the action that lies `at` bytes into the launch. `kChoice` is its radix or its function.
// As `kKind`, kPower also stands for kAmplitude, and kMax for kMin.
template <ActionKind kKind, int kChoice = kAny, typename Real>
__device__ __forceinline__ void RunAction(int at, Block<Real>& block, TeamMember member,
                                          Fragment<Real>& fragment) {
  using enum ActionKind;
  const Launch& launch = block.launch;
  // By the Access that follows a struct of that size.
  const auto addresses = [&](int size) {
    int access = at + size;
    return NextAccess(launch, access, fragment.transform, fragment.first_point,
                      fragment.point_step);
  };
  if constexpr (kKind == kPassFromShared || kKind == kPassToShared) {
    constexpr Way kWay = kKind == kPassToShared ? Way::kFromFragment : Way::kIntoFragment;
    RunButterfly<kWay, kChoice>(Peek<Butterflies>(launch, at), block.Points(member), fragment);
  } else if constexpr (kKind == kRead) {
    fragment.Read(Peek<Slots>(launch, at), block.Points(member));
  } else if constexpr (kKind == kReadBins) {
    fragment.Read(Peek<ReadBins>(launch, at), block.Points(member));
  } else if constexpr (kKind == kLocate) {
    RunLocate(at, block, member, fragment);
  } else if constexpr (kKind == kLoad) {
    fragment.Load(addresses(sizeof(Action)));
  } else if constexpr (kKind == kScale) {
    RunScale(Peek<Finish>(launch, at), block, member, fragment);
  } else if constexpr (kKind == kApply) {
    const ApplyOperation& apply = Peek<ApplyOperation>(launch, at);
    const bool unary = apply.argument == ApplyOperation::Argument::kNone;
    RunOperation<kChoice>(apply, unary ? Addresses{} : addresses(sizeof(apply)), fragment);
  } else if constexpr (kKind == kRotate || kKind == kRotateBack) {
    fragment.template JoinWithArguments<Complex<Real>>(
        addresses(sizeof(Action)),
        [](auto z, auto root) { return Rotate<kKind == kRotateBack>(z, root); });
  } else if constexpr (kKind == kAmplitude || kKind == kPower) {
    FinishSegment(Peek<Finish>(launch, at), block, member, fragment);
  } else if constexpr (kKind == kMultiplyWindow) {
    RunMultiplyWindow(Peek<MultiplyWindow>(launch, at), block, member, fragment);
  } else if constexpr (kKind == kClear) {
    fragment.ForEachIn(~fragment.located, [&](int i) { fragment.points[i] = {}; });
  } else if constexpr (kKind == kWatch) {
    block.unusual |= fragment.IsUnusual() && member.active;
  } else if constexpr (kKind == kWrite) {
    fragment.Write(Peek<Slots>(launch, at), block.Points(member));
  } else if constexpr (kKind == kStore) {
    fragment.Store(addresses(sizeof(Action)));
  } else if constexpr (kKind == kAccumulate) {
    RunAccumulate(Peek<Accumulate>(launch, at), block, member, fragment);
  } else {
    static_assert(kKind == kMax || kKind == kMin);
    const TeamMember owner = {member.line,
                              static_cast<int>(block.task.team.Remainder(fragment.number))};
    FoldExtreme(Peek<Action>(launch, at).kind == kMin, fragment, block.Extreme(owner));
  }
}

// Calls `run_actions(member, fragment)` for each fragment.
//
// In the general kernel, all threads of a warp go through the same actions, and those without a
// fragment just write nothing. That keeps the task's numbers out of the registers that the points
// need.
template <typename Real, typename RunActions>
__device__ __forceinline__ void RunMove(int at, Block<Real>& block, RunActions run_actions) {
  const Move& move = Next<Move>(block.launch, at);
  const Task& task = block.task;
  if (move.starts_fold && block.Across().active) block.Extreme(block.Across()) = -INFINITY;
  // The fragments of all the block's lines are spread over all its threads.
  const int threads = block.team() << task.log_lines, all = move.fragments.value << task.log_lines;
  SPECTRAD_ROLLED
  for (int first = 0; first < all; first += threads) {
    const int thread = Anew<int>(threadIdx.x), item = first + thread;
    TeamMember member = {item & ((1 << task.log_lines) - 1), item >> task.log_lines};
    if (!move.across)
      member = {static_cast<int>(move.fragments.Quotient(item)),
                static_cast<int>(move.fragments.Remainder(item))};
    member.active = thread < threads && item < all && block.NumberOf(member) < task.lines;
    if constexpr (kSpecialized) {
      Fragment<Real> fragment = {move, member.t};
      if (member.active) run_actions(member, fragment);
      continue;
    }
    const std::uint32_t active = __ballot_sync(~0U, member.active);
    if (active == 0) continue;
    // A thread without a fragment goes along with one that has.
    if (active != ~0U) {
      const int lane = member.active ? threadIdx.x % 32 : __ffs(active) - 1;
      member = {__shfl_sync(~0U, member.line, lane), __shfl_sync(~0U, member.t, lane),
                member.active};
    }
    Fragment<Real> fragment = {move, member.t};
    run_actions(member, fragment);
    __syncwarp();
  }
}

template <int kChoice, typename Real>
__device__ __forceinline__ void RunPass(int at, const Block<Real>& block) {
  const Move& move = Next<Move>(block.launch, at);
  const Butterflies& pass = Next<Butterflies>(block.launch, at);
  const TeamMember member = block.Across();
  SPECTRAD_ROLLED
  for (int first = 0; first < move.fragments.value; first += block.team()) {
    Fragment<Real> fragment = {move, first + member.t};
    if (!member.active || fragment.number >= fragment.fragments()) continue;
    RunButterfly<Way::kInPlace, kChoice>(pass, block.Points(member), fragment);
  }
}

template <typename Real>
__device__ __forceinline__ void RunStoreExtreme(int at, const Block<Real>& block) {
  const bool minimum = Next<StoreExtreme>(block.launch, at).minimum;
  const TeamMember member = block.Along();
  const Real nothing = -INFINITY;
  const Real largest =
      block.FoldTeam(member, member.active ? block.Extreme(member) : nothing, nothing,
                     [](Real a, Real b) { return FoldIn(FoldKind::kMax, a, b); });
  const Divisor& lines = block.task.lines_per_transform;
  const std::uint32_t number = block.NumberOf(member);
  const Addresses target =
      NextAccess(block.launch, at, block.task.first_transform + lines.Quotient(number),
                 lines.Remainder(number), 0);
  if (member.active && member.t == 0)
    *target.At<Real>(0) = WithPlainNan(minimum ? -largest : largest);
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_
