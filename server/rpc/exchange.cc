#include "server/rpc/exchange.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "kernels/trace/trace.h"
#include "server/batching/broadcast.h"

namespace spectrad {
namespace {

// How long a large request may wait for memory to gather.
constexpr std::chrono::seconds kLongestWait{2};

}  // namespace

absl::Status ServerIsFull() {
  return absl::UnavailableError("the server is full: other requests hold its memory; try again");
}

void Exchange::Open(MessageBytes message, const Caller& caller, Ledger::Account& account,
                    Done done) {
  const Trace trace("decode");
  caller_ = caller;
  account_ = &account;
  done_ = std::move(done);
  absl::StatusOr<OrderCache::Reading> reading =
      engine_.orders.Read(method_, message_.emplace(std::move(message)));
  refusal_ = reading.status();
  if (!reading.ok()) return;
  order_ = std::move(reading->order);
  sources_ = std::move(reading->sources);
}

bool Exchange::IsBrief() const {
  return order_ == nullptr ||
         engine_.batcher.IsBrief(order_->compiled.program, order_->compiled.rows);
}

bool Exchange::TryStart() {
  if (order_ == nullptr) {
    Finish({.status = refusal_});
    return true;
  }
  const Admission::Claim claim = engine_.admission.ClaimFor(order_->need);
  Ledger::Reservation reservation = engine_.admission.ledger().Reserve(*account_, claim.bytes);
  if (reservation == nullptr) {
    Hold(message_ ? message_->size() : 0);
    return false;
  }
  Run(std::move(reservation), claim.lanes);
  return true;
}

void Exchange::Start() {
  if (TryStart()) return;
  const Admission::Claim claim = engine_.admission.ClaimFor(order_->need);
  engine_.admission.ledger().ReserveOrWait(
      *account_, claim.bytes, std::min(caller_.deadline, Clock::now() + kLongestWait),
      [this, claim](Ledger::Reservation reservation) { Run(std::move(reservation), claim.lanes); });
}

void Exchange::Run(Ledger::Reservation reservation, int max_lanes) {
  Hold(0);
  if (reservation == nullptr) return Finish({.status = ServerIsFull()});
  reservation_ = std::move(reservation);
  ResultBytes memory = engine_.batcher.backend(0).AllocateResult(order_->layout.bytes);
  if (absl::Status status = response_.Open(order_->layout, std::move(memory)); !status.ok()) {
    return Finish({.status = std::move(status)});
  }
  const Compiled& compiled = order_->compiled;
  if (compiled.rows == 0) return Finish({.batch_jobs = 1});

  Job job = {.program = {order_, &compiled.program},
             .rows = compiled.rows,
             .outputs = response_.sinks(),
             .caller = caller_,
             .max_lanes = max_lanes,
             .done = [this](const Outcome& outcome) { Finish(outcome); }};
  for (const Feed& feed : compiled.feeds) {
    const Source* source = sources_[feed.tensor].get();
    if (!feed.axes.empty()) {
      const std::int64_t row_bytes = compiled.program.inputs[job.inputs.size()].bytes;
      source =
          sources_.emplace_back(std::make_unique<BroadcastSource>(*source, feed, row_bytes)).get();
    }
    job.inputs.push_back(source);
  }
  engine_.batcher.Submit(std::move(job));
}

void Exchange::Finish(const Outcome& outcome) {
  sources_.clear();
  message_.reset();
  Done done = std::move(done_);
  if (!outcome.status.ok()) {
    response_ = {};
    reservation_.reset();
    return done(outcome.status);
  }
  if (engine_.metrics != nullptr) engine_.metrics->Observe(outcome);
  done(response_.Finish(engine_.batcher.backend(outcome.device).device().id, outcome));
}

void Exchange::Hold(std::int64_t bytes) {
  if (bytes != held_bytes_) engine_.connections.Hold(bytes - std::exchange(held_bytes_, bytes));
}

}  // namespace spectrad
