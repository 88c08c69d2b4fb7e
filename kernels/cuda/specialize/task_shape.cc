#include "kernels/cuda/specialize/task_shape.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cuda/block/stages.h"

namespace spectrad::cuda {
namespace block {
namespace {

// Whether IEEE 754 settles every bit of its result.
bool IsRoundedExactly(const Operation& operation) {
  using enum Function;
  constexpr std::array kExact = {kConj, kReal,     kImag,     kPower,  kUnit,    kNegate, kSqrt,
                                 kAdd,  kSubtract, kMultiply, kDivide, kMaximum, kMinimum};
  return std::ranges::count(kExact, operation.function) > 0 ||
         (operation.function == kAbs && !operation.complex);
}

// Goes through a task, and marks the fields that its shape fixes. A field that is left out is read
// at run time, which is slower but still right. Only what SourceOf() reads must be here.
class FieldMarker {
 public:
  FieldMarker(const std::byte* task, TaskShape& shape) : task_(task), shape_(shape) {}

  void MarkTask() {
    const auto& task = At<Task>(0);
    Fix(task.bytes, task.lines_per_transform, task.team, task.log_lines, task.pitch, task.states_at,
        task.groups_at, task.extremes_at);
    if (task.rounds == 1) Fix(task.rounds);
    for (int at = sizeof(Task); at < task.bytes; at += At<Stage>(at).bytes) MarkStage(at);
  }

 private:
  template <typename T>
  const T& At(int at) const {
    return *reinterpret_cast<const T*>(task_ + at);
  }

  template <typename Number>
  void FixOne(const Number& field) {
    const std::ptrdiff_t at = reinterpret_cast<const std::byte*>(&field) - task_;
    std::memset(reinterpret_cast<std::byte*>(shape_.mask.data()) + at, 0xff, sizeof(field));
    std::memcpy(reinterpret_cast<std::byte*>(shape_.bits.data()) + at, &field, sizeof(field));
  }
  void FixOne(const Divisor& divisor) { Fix(divisor.multiplier, divisor.shift, divisor.value); }
  void FixOne(const Butterflies& pass) { Fix(pass.inverse, pass.radix, pass.stride, pass.rotates); }
  void Fix(const auto&... fields) { (FixOne(fields), ...); }

  void MarkStage(int at) {
    const auto& stage = At<Stage>(at);
    Fix(stage.kind, stage.bytes, stage.careful_bytes, stage.overlaps_next);
    switch (stage.kind) {
      case StageKind::kMove:
      case StageKind::kPass:
        return MarkMove(at);
      case StageKind::kGuard:
        return Fix(At<Guard>(at).points);
      case StageKind::kPrimeButterflies: {
        const auto& prime = At<PrimeButterflies>(at);
        return Fix(prime.pass, prime.count, prime.spare);
      }
      case StageKind::kUntangle:
      case StageKind::kTangle:
      case StageKind::kMirror:
        return Fix(At<RealBins>(at).n);
      case StageKind::kClearImaginary:
        return Fix(At<ClearImaginary>(at).point, At<ClearImaginary>(at).line);
      case StageKind::kFindTrend: {
        const auto& find = At<FindTrend>(at);
        return Fix(find.length, find.linear, find.halves);
      }
      case StageKind::kStoreExtreme:
        Fix(At<StoreExtreme>(at).minimum);
        return MarkAccess(at + sizeof(StoreExtreme));
    }
  }

  void MarkMove(int at) {
    const auto& move = At<Move>(at);
    Fix(move.fragments, move.held, move.across, move.starts_fold);
    const int end = at + move.stage.bytes;
    for (at += sizeof(Move); at < end; at += At<Action>(at).bytes) MarkAction(at);
  }

  void MarkAction(int at) {
    const auto& action = At<Action>(at);
    Fix(action.kind, action.bytes);
    switch (action.kind) {
      case ActionKind::kPassFromShared:
      case ActionKind::kPassToShared:
        return Fix(At<Butterflies>(at));
      case ActionKind::kRead:
      case ActionKind::kWrite: {
        const auto& slots = At<Slots>(at);
        return Fix(slots.halves, slots.located, slots.direction, slots.stride, slots.points);
      }
      case ActionKind::kReadBins:
        return Fix(At<ReadBins>(at).stride);
      case ActionKind::kLocate:
        return MarkLocate(at);
      case ActionKind::kLoad:
      case ActionKind::kStore:
      case ActionKind::kRotate:
      case ActionKind::kRotateBack:
        return MarkAccess(at + sizeof(Action));
      case ActionKind::kScale:
      case ActionKind::kAmplitude:
      case ActionKind::kPower:
        return Fix(At<Finish>(at).doubles, At<Finish>(at).scale);
      case ActionKind::kApply:
        return MarkOperation(at);
      case ActionKind::kMultiplyWindow: {
        const auto& windowing = At<MultiplyWindow>(at);
        return Fix(windowing.halves, windowing.subtracts_level, windowing.length);
      }
      case ActionKind::kAccumulate: {
        const auto& fold = At<Accumulate>(at);
        return Fix(fold.doubles, fold.bins, fold.fold);
      }
      case ActionKind::kClear:
      case ActionKind::kWatch:
      case ActionKind::kMax:
      case ActionKind::kMin:
        return;
    }
  }

  void MarkLocate(int at) {
    const auto& locate = At<Locate>(at);
    const LineIndexing& indexing = locate.indexing;
    Fix(locate.limited, locate.local, locate.points, indexing.inner, indexing.first,
        indexing.outer_step, indexing.inner_step, indexing.step);
    if (!locate.limited) return;
    const auto& limits = At<Limits>(at + sizeof(Locate));
    Fix(limits.first_line, limits.end_line, limits.begin, limits.end, limits.hop, limits.first);
    // The others change with the length of a signal that is cut into windows.
    if (limits.hop == 0) Fix(limits.blocks, limits.last);
    if (limits.round_step == 0) Fix(limits.round_step);
  }

  void MarkOperation(int at) {
    const auto& apply = At<ApplyOperation>(at);
    const Operation& operation = apply.operation;
    Fix(operation.function, operation.complex, operation.swap, apply.argument,
        apply.complex_argument);
    shape_.calls_math_library |= !IsRoundedExactly(operation);
    if (apply.argument != ApplyOperation::Argument::kNone) MarkAccess(at + sizeof(apply));
  }

  void MarkAccess(int at) {
    const auto& access = At<Access>(at);
    Fix(access.stride_bytes, access.stride, access.dtype, access.rank);
  }

  const std::byte* const task_;
  TaskShape& shape_;
};

}  // namespace
}  // namespace block

TaskShape TaskShape::Of(const block::BuiltTask& task) {
  TaskShape shape;
  shape.mask.resize(task.bytes.size() / 8);
  shape.bits.resize(task.bytes.size() / 8);
  shape.double_precision = task.double_precision;
  shape.threads = task.threads;
  shape.shared_bytes = task.shared_bytes;
  shape.blocks_at_once = task.blocks_at_once;
  block::FieldMarker(task.bytes.data(), shape).MarkTask();
  return shape;
}

}  // namespace spectrad::cuda
