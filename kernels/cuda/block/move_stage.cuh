// The Move stage: the loop over hands, and what each action does to one.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_

#include "kernels/cuda/block/chain_actions.cuh"
#include "kernels/cuda/block/segment_stages.cuh"

namespace spectrad::cuda::block {

template <typename Real>
__device__ __forceinline__ void RunAim(int at, const Block<Real>& block, Seat seat,
                                       Hand<Real>& hand) {
  const Aim& aim = Next<Aim>(block.launch, at);
  const Task& task = block.task;
  const Walk& walk = aim.walk;
  std::uint32_t number = block.NumberOf(seat);
  int line = 0;
  std::int64_t origin = walk.first;
  if (task.lines_per_transform.value > 1 && !aim.local) {
    line = task.lines_per_transform.Remainder(number);
    number = task.lines_per_transform.Quotient(number);
    origin = std::int64_t{walk.outer_step} * static_cast<int>(walk.inner.Quotient(line)) +
             (walk.first + walk.inner_step * static_cast<int>(walk.inner.Remainder(line)));
  }
  hand.transform = task.first_transform + number;
  hand.aimed = seat.taken ? hand.MaskBefore(aim.points) : 0;
  hand.point_step = hand.hands() * walk.step;
  hand.first_point = origin + hand.number * walk.step;
  if (!aim.limited) return;

  const Limits& limits = Next<Limits>(block.launch, at);
  const std::int64_t moved = limits.blocks.Remainder(hand.transform) * limits.hop;
  const std::int64_t ahead = (task.first_round + block.round) * limits.round_step;
  const auto mask_before = [&](std::int64_t point) {
    const std::uint32_t distance =
        std::clamp<std::int64_t>(point - origin, 0, aim.points * walk.step);
    return hand.MaskBefore(walk.step == 1 ? distance : (distance + walk.step - 1) / walk.step);
  };
  hand.aimed &= mask_before(std::min(limits.end, limits.last - moved - ahead)) &
                ~mask_before(std::max(limits.begin, limits.first - moved));
  if (line < limits.first_line || line >= limits.end_line) hand.aimed = 0;
  hand.first_point += ahead;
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
enum class Way { kInPlace, kIntoHand, kFromHand };

// `kChoice` is the radix, or kAny.
template <Way kWay, int kChoice, typename Real>
__device__ __forceinline__ void RunButterfly(const Butterflies& pass, Complex<Real>* line,
                                             Hand<Real>& hand) {
  Complex<Real>* slots = line + FromTable(pass.offsets + hand.number);
  const auto* roots = static_cast<const RootPowers<Real>*>(pass.roots);
  const auto run = [&](auto radix, auto inverse) {
    constexpr int kRadix = decltype(radix)::value;
    constexpr bool kInverse = decltype(inverse)::value;
    // Only a forward transform's first pass, and an inverse one's last, has both a hand and roots.
    const bool rotates = kWay != (kInverse ? Way::kFromHand : Way::kIntoHand) && pass.rotates;
    RootPowers<Real> root = {};
    if (rotates) root = FromTable(roots + hand.number);
    Complex<Real> v[kRadix];
#pragma unroll
    for (int r = 0; r < kRadix; ++r)
      v[r] = kWay == Way::kFromHand ? hand.points[r].get() : slots[r * pass.stride];
    if (kInverse && rotates) RotateByPowers<kRadix, true>(v, root);
    Dft<kRadix, kInverse>(v);
    if (!kInverse && rotates) RotateByPowers<kRadix, false>(v, root);
    const int stride = Anew<int>(pass.stride);
#pragma unroll
    for (int r = 0; r < kRadix; ++r) {
      if (kWay == Way::kIntoHand) {
        hand.points[r] = v[r];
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
__device__ __forceinline__ void FoldExtreme(bool minimum, const Hand<Real>& hand, Real& extreme) {
  Real largest = extreme;
  hand.ForEachIn(hand.aimed, [&](int i) {
    largest = FoldIn(FoldKind::kMax, largest,
                     minimum ? -hand.points[i].get().re : hand.points[i].get().re);
  });
  extreme = largest;
}

// Runs the action that lies `at` bytes into the launch. `kChoice` is its radix or its function.
// As `kKind`, kPower also stands for kAmplitude, and kMax for kMin.
template <ActionKind kKind, int kChoice = kAny, typename Real>
__device__ __forceinline__ void RunAction(int at, Block<Real>& block, Seat seat, Hand<Real>& hand) {
  using enum ActionKind;
  const Launch& launch = block.launch;
  // By the Access that follows a struct of that size.
  const auto addresses = [&](int size) {
    int access = at + size;
    return NextAccess(launch, access, hand.transform, hand.first_point, hand.point_step);
  };
  if constexpr (kKind == kPassFromShared || kKind == kPassToShared) {
    constexpr Way kWay = kKind == kPassToShared ? Way::kFromHand : Way::kIntoHand;
    RunButterfly<kWay, kChoice>(Peek<Butterflies>(launch, at), block.Points(seat), hand);
  } else if constexpr (kKind == kRead) {
    hand.Read(Peek<Slots>(launch, at), block.Points(seat));
  } else if constexpr (kKind == kReadBins) {
    hand.Read(Peek<ReadBins>(launch, at), block.Points(seat));
  } else if constexpr (kKind == kAim) {
    RunAim(at, block, seat, hand);
  } else if constexpr (kKind == kLoad) {
    hand.Load(addresses(sizeof(Action)));
  } else if constexpr (kKind == kScale) {
    RunScale(Peek<Finish>(launch, at), block, seat, hand);
  } else if constexpr (kKind == kApply) {
    const ApplyOperation& apply = Peek<ApplyOperation>(launch, at);
    const bool unary = apply.argument == ApplyOperation::Argument::kNone;
    RunOperation<kChoice>(apply, unary ? Addresses{} : addresses(sizeof(apply)), hand);
  } else if constexpr (kKind == kRotate || kKind == kRotateBack) {
    hand.template JoinWithArguments<Complex<Real>>(
        addresses(sizeof(Action)),
        [](auto z, auto root) { return Rotate<kKind == kRotateBack>(z, root); });
  } else if constexpr (kKind == kAmplitude || kKind == kPower) {
    FinishSegment(Peek<Finish>(launch, at), block, seat, hand);
  } else if constexpr (kKind == kWeigh) {
    RunWeigh(Peek<Weigh>(launch, at), block, seat, hand);
  } else if constexpr (kKind == kClear) {
    hand.ForEachIn(~hand.aimed, [&](int i) { hand.points[i] = {}; });
  } else if constexpr (kKind == kWatch) {
    block.unusual |= hand.IsUnusual() && seat.taken;
  } else if constexpr (kKind == kWrite) {
    hand.Write(Peek<Slots>(launch, at), block.Points(seat));
  } else if constexpr (kKind == kStore) {
    hand.Store(addresses(sizeof(Action)));
  } else if constexpr (kKind == kAccumulate) {
    RunAccumulate(Peek<Accumulate>(launch, at), block, seat, hand);
  } else {
    static_assert(kKind == kMax || kKind == kMin);
    const Seat owner = {seat.line, static_cast<int>(block.task.team.Remainder(hand.number))};
    FoldExtreme(Peek<Action>(launch, at).kind == kMin, hand, block.Extreme(owner));
  }
}

// Calls `run_actions(seat, hand)` for each hand.
//
// In the general kernel, all threads of a warp go through the same actions, and those without a
// hand just write nothing. That keeps the task's numbers out of the registers that the points need.
template <typename Real, typename RunActions>
__device__ __forceinline__ void RunMove(int at, Block<Real>& block, RunActions run_actions) {
  const Move& move = Next<Move>(block.launch, at);
  const Task& task = block.task;
  if (move.starts_fold && block.Across().taken) block.Extreme(block.Across()) = -INFINITY;
  // The hands of all the block's lines are dealt to all its threads.
  const int threads = block.team() << task.log_lines, all = move.hands.value << task.log_lines;
  SPECTRAD_ROLLED
  for (int first = 0; first < all; first += threads) {
    const int thread = Anew<int>(threadIdx.x), item = first + thread;
    Seat seat = {item & ((1 << task.log_lines) - 1), item >> task.log_lines};
    if (!move.across)
      seat = {static_cast<int>(move.hands.Quotient(item)),
              static_cast<int>(move.hands.Remainder(item))};
    seat.taken = thread < threads && item < all && block.NumberOf(seat) < task.lines;
    if constexpr (kSpecialized) {
      Hand<Real> hand = {move, seat.t};
      if (seat.taken) run_actions(seat, hand);
      continue;
    }
    const std::uint32_t taken = __ballot_sync(~0U, seat.taken);
    if (taken == 0) continue;
    // A thread without a hand goes along with one that has.
    if (taken != ~0U) {
      const int lane = seat.taken ? threadIdx.x % 32 : __ffs(taken) - 1;
      seat = {__shfl_sync(~0U, seat.line, lane), __shfl_sync(~0U, seat.t, lane), seat.taken};
    }
    Hand<Real> hand = {move, seat.t};
    run_actions(seat, hand);
    __syncwarp();
  }
}

template <int kChoice, typename Real>
__device__ __forceinline__ void RunPass(int at, const Block<Real>& block) {
  const Move& move = Next<Move>(block.launch, at);
  const Butterflies& pass = Next<Butterflies>(block.launch, at);
  const Seat seat = block.Across();
  SPECTRAD_ROLLED
  for (int first = 0; first < move.hands.value; first += block.team()) {
    Hand<Real> hand = {move, first + seat.t};
    if (!seat.taken || hand.number >= hand.hands()) continue;
    RunButterfly<Way::kInPlace, kChoice>(pass, block.Points(seat), hand);
  }
}

template <typename Real>
__device__ __forceinline__ void RunStoreExtreme(int at, const Block<Real>& block) {
  const bool minimum = Next<StoreExtreme>(block.launch, at).minimum;
  const Seat seat = block.Along();
  const Real nothing = -INFINITY;
  const Real largest = block.FoldTeam(seat, seat.taken ? block.Extreme(seat) : nothing, nothing,
                                      [](Real a, Real b) { return FoldIn(FoldKind::kMax, a, b); });
  const Divisor& lines = block.task.lines_per_transform;
  const std::uint32_t number = block.NumberOf(seat);
  const Addresses target =
      NextAccess(block.launch, at, block.task.first_transform + lines.Quotient(number),
                 lines.Remainder(number), 0);
  if (seat.taken && seat.t == 0) *target.At<Real>(0) = WithPlainNan(minimum ? -largest : largest);
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_
