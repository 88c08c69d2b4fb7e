// The Move stage: the loop over hands, and the choice of each action.
//
// All threads of a warp go through the same actions, and those without a hand just write nothing.
// That lets the compiler keep the task's numbers out of the registers that the points need.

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

template <Way kWay, typename Real>
__device__ __forceinline__ void RunButterfly(const Butterflies& pass, Complex<Real>* line,
                                             Hand<Real>& hand) {
  Complex<Real>* slots = line + FromTable(pass.offsets + hand.number);
  const auto* roots = static_cast<const RootPowers<Real>*>(pass.roots);
  const auto run = [&](auto radix, auto inverse) {
    constexpr int kRadix = decltype(radix)::value;
    constexpr bool kInverse = decltype(inverse)::value;
    // Only a forward transform's first pass, and an inverse one's last, has both a hand and roots.
    const bool rotates = kWay != (kInverse ? Way::kFromHand : Way::kIntoHand) && roots != nullptr;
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
  VisitRadix<2, kHeld>(pass.radix, [&](auto radix) {
    pass.inverse ? run(radix, std::true_type()) : run(radix, std::false_type());
  });
}

// A minimum is taken as the maximum of the negatives.
template <typename Real>
__device__ __forceinline__ void FoldExtreme(bool minimum, const Hand<Real>& hand, Real& extreme) {
  Real largest = extreme;
  hand.ForEachIn(hand.aimed, [&](int i) {
    largest = FoldIn(Fold::Kind::kMax, largest,
                     minimum ? -hand.points[i].get().re : hand.points[i].get().re);
  });
  extreme = largest;
}

// The actions of a Move, which are taken one after another.
class Actions {
 public:
  __device__ Actions(const Launch& launch, int at) : launch_(launch), at_(at) {}

  __device__ ActionKind kind() const { return Head().kind; }
  __device__ int at() const { return at_; }
  template <typename T>
  __device__ const T& As() const {
    return *reinterpret_cast<const T*>(launch_.bytes + at_);
  }
  // Of the hand, by the Access that follows a T.
  template <typename T, typename Real>
  __device__ Addresses AddressesOf(const Hand<Real>& hand) const {
    int at = at_ + sizeof(T);
    return NextAccess(launch_, at, hand.transform, hand.first_point, hand.point_step);
  }
  __device__ void Advance() {
    __syncwarp();
    at_ += Head().bytes;
  }

 private:
  __device__ const Action& Head() const { return As<Action>(); }

  const Launch& launch_;
  int at_;
};

template <typename Real>
__device__ __forceinline__ void RunPointwise(const Actions& next, const Block<Real>& block,
                                             Seat seat, Hand<Real>& hand) {
  const ActionKind kind = next.kind();
  hand.aimed = Anew(hand.aimed);
  hand.number = Anew(hand.number);
  if (kind == ActionKind::kApply) {
    const auto& apply = next.As<ApplyOperation>();
    const bool unary = apply.argument == ApplyOperation::Argument::kNone;
    RunOperation(apply, unary ? Addresses{} : next.AddressesOf<ApplyOperation>(hand), hand);
  } else if (kind == ActionKind::kRotate || kind == ActionKind::kRotateBack) {
    const Addresses roots = next.AddressesOf<Action>(hand);
    if (kind == ActionKind::kRotate)
      return hand.template JoinWithArguments<Complex<Real>>(
          roots, [](auto z, auto root) { return Rotate<false>(z, root); });
    hand.template JoinWithArguments<Complex<Real>>(
        roots, [](auto z, auto root) { return Rotate<true>(z, root); });
  } else if (kind == ActionKind::kClear) {
    hand.ForEachIn(~hand.aimed, [&](int i) { hand.points[i] = {}; });
  } else if (kind == ActionKind::kWeigh) {
    RunWeigh(next.As<Weigh>(), block, seat, hand);
  } else {
    FinishSegment(next.As<Finish>(), block, seat, hand);
  }
}

template <typename Real>
__device__ __forceinline__ void PutAway(const Actions& last, const Block<Real>& block, Seat seat,
                                        Hand<Real>& hand) {
  const ActionKind kind = last.kind();
  if (kind == ActionKind::kStore) return hand.Store(last.AddressesOf<Action>(hand));
  if (!seat.taken) return;
  if (kind == ActionKind::kPassToShared) {
    RunButterfly<Way::kFromHand>(last.As<Butterflies>(), block.Points(seat), hand);
  } else if (kind == ActionKind::kWrite) {
    hand.Write(last.As<Slots>(), block.Points(seat));
  } else if (kind == ActionKind::kAccumulate) {
    RunAccumulate(last.As<Accumulate>(), block, seat, hand);
  } else {
    FoldExtreme(
        kind == ActionKind::kMin, hand,
        block.Extreme({seat.line, static_cast<int>(block.task.team.Remainder(hand.number))}));
  }
}

template <typename Real>
__device__ __forceinline__ void RunHand(const Move& move, Actions next, Block<Real>& block,
                                        Seat seat) {
  Hand<Real> hand = {move, seat.t};
  if (next.kind() == ActionKind::kPassFromShared) {
    RunButterfly<Way::kIntoHand>(next.As<Butterflies>(), block.Points(seat), hand);
    next.Advance();
  } else if (next.kind() == ActionKind::kRead) {
    hand.Read(next.As<Slots>(), block.Points(seat));
    next.Advance();
  } else if (next.kind() == ActionKind::kReadBins) {
    hand.Read(next.As<ReadBins>(), block.Points(seat));
    next.Advance();
  }
  if (next.kind() == ActionKind::kAim) {
    RunAim(next.at(), block, seat, hand);
    next.Advance();
  }
  if (next.kind() == ActionKind::kLoad) {
    hand.Load(next.AddressesOf<Action>(hand));
    next.Advance();
  }
  if (next.kind() == ActionKind::kScale) {
    RunScale(next.As<Finish>(), block, seat, hand);
    next.Advance();
  }
#pragma unroll 1
  for (; next.kind() < ActionKind::kWatch; next.Advance()) RunPointwise(next, block, seat, hand);
  if (next.kind() == ActionKind::kWatch) {
    block.unusual |= hand.IsUnusual() && seat.taken;
    next.Advance();
  }
  PutAway(next, block, seat, hand);
}

template <typename Real>
__device__ __forceinline__ void RunMove(int at, Block<Real>& block) {
  const Move& move = Next<Move>(block.launch, at);
  const Task& task = block.task;
  if (move.starts_fold && block.Across().taken) block.Extreme(block.Across()) = -INFINITY;
  // The hands of all the block's lines are dealt to all its threads.
  const int threads = block.team() << task.log_lines, all = move.hands.value << task.log_lines;
#pragma unroll 1
  for (int first = 0; first < all; first += threads) {
    const int thread = Anew<int>(threadIdx.x), item = first + thread;
    Seat seat = {item & ((1 << task.log_lines) - 1), item >> task.log_lines};
    if (!move.across)
      seat = {static_cast<int>(move.hands.Quotient(item)),
              static_cast<int>(move.hands.Remainder(item))};
    seat.taken = thread < threads && item < all && block.NumberOf(seat) < task.lines;
    const std::uint32_t taken = __ballot_sync(~0U, seat.taken);
    if (taken == 0) continue;
    // A thread without a hand goes along with one that has, and writes nothing.
    if (taken != ~0U) {
      const int lane = seat.taken ? threadIdx.x % 32 : __ffs(taken) - 1;
      seat = {__shfl_sync(~0U, seat.line, lane), __shfl_sync(~0U, seat.t, lane), seat.taken};
    }
    RunHand(move, Actions(block.launch, at), block, seat);
    __syncwarp();
  }
}

template <typename Real>
__device__ __forceinline__ void RunPass(int at, const Block<Real>& block) {
  const Move& move = Next<Move>(block.launch, at);
  const Butterflies& pass = Next<Butterflies>(block.launch, at);
  const Seat seat = block.Across();
#pragma unroll 1
  for (int j = seat.t; seat.taken && j < move.hands.value; j += block.team()) {
    Hand<Real> hand = {move, j};
    RunButterfly<Way::kInPlace>(pass, block.Points(seat), hand);
  }
}

template <typename Real>
__device__ __forceinline__ void RunStoreExtreme(int at, const Block<Real>& block) {
  const bool minimum = Next<StoreExtreme>(block.launch, at).minimum;
  const Seat seat = block.Along();
  const Real nothing = -INFINITY;
  const Real largest =
      block.FoldTeam(seat, seat.taken ? block.Extreme(seat) : nothing, nothing,
                     [](Real a, Real b) { return FoldIn(Fold::Kind::kMax, a, b); });
  const Divisor& lines = block.task.lines_per_transform;
  const std::uint32_t number = block.NumberOf(seat);
  const Addresses target =
      NextAccess(block.launch, at, block.task.first_transform + lines.Quotient(number),
                 lines.Remainder(number), 0);
  if (seat.taken && seat.t == 0) *target.At<Real>(0) = minimum ? -largest : largest;
}

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_MOVE_STAGE_CUH_
