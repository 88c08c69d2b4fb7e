#include "kernels/cuda/block/stage_writer.h"

namespace spectrad::cuda::block {
namespace {

MoveDraft DraftFor(const PointOrder& order, bool across) {
  return {order, {.fragments = Divisor::Of(order.fragments), .held = order.held, .across = across}};
}

// The pass as an action of a Move that has its butterflies as fragments.
Butterflies InFragments(Butterflies pass, const PointOrder& order) {
  pass.offsets = order.slots.positions;
  return pass;
}

}  // namespace

MoveDraft StageWriter::FromGlobal(const PointOrder& order, bool across) {
  Flush();
  MoveDraft move = DraftFor(order, across);
  move.repeatable = true;
  return move;
}

MoveDraft StageWriter::FromShared(const PointOrder& order, bool across) {
  MoveDraft move = DraftFor(order, across);
  if (pass_ && pass_->number == order.pass) {
    move.actions.Add(InFragments(pass_->butterflies, order));
    pass_.reset();
  } else {
    Flush();
    move.actions.Add(order.slots);
  }
  return move;
}

MoveDraft StageWriter::FromBins(const PointOrder& order, const ReadBins& read, bool across) {
  Flush();
  MoveDraft move = DraftFor(order, across);
  move.actions.Add(read);
  return move;
}

void StageWriter::AddPass(const LinePlan& plan, int number, bool inverse) {
  Butterflies butterflies = plan.passes[number];
  butterflies.inverse = inverse;
  const Pass pass = {butterflies, plan.layout.padded_points / butterflies.radix, number};
  if (butterflies.radix > kHeld) {
    return Add(
        PrimeButterflies{.pass = butterflies, .count = pass.count, .spare = plan.layout.span + 1});
  }
  if (!move_ || move_->order.pass != number || (guard_ && !move_->repeatable)) {
    Flush();
    pass_ = pass;
    return;
  }
  Code actions = move_->actions;
  butterflies.action.kind = ActionKind::kPassToShared;
  actions.Add(InFragments(butterflies, move_->order));
  Write(move_->head, actions);
  if (!guard_) return move_.reset();
  const int joined = last_stage_, end = code_.size();
  pass_ = pass;
  Flush();
  code_.At<Stage>(joined).careful_bytes = code_.size() - end;
  // That Move must not decide again: its Guard is to run.
  code_.At<Stage>(end).careful_bytes = 0;
}

void StageWriter::AddGuard(const Guard& guard) {
  if (!move_) Flush();
  guard_ = guard;
}

absl::Span<const std::byte> StageWriter::Finish(Task head) {
  Flush();
  head.bytes = code_.size();
  code_.At<Task>(0) = head;
  return code_.bytes();
}

void StageWriter::Flush() {
  if (move_) {
    move_->order.slots.action.kind = ActionKind::kWrite;
    move_->actions.Add(move_->order.slots);
    End(*move_);
  }
  if (guard_) {
    code_.At<Stage>(last_stage_).careful_bytes = sizeof(Guard);
    Write(*guard_);
  }
  if (pass_) {
    Code actions;
    actions.Add(pass_->butterflies);
    Write(Move{{StageKind::kPass}, Divisor::Of(pass_->count)}, actions);
  }
  move_.reset();
  guard_.reset();
  pass_.reset();
}

}  // namespace spectrad::cuda::block
