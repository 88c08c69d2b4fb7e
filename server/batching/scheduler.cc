#include "server/batching/scheduler.h"

#include <algorithm>

#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

// Under overload, the jobs at the front are always about to expire. Were they run, all the work
// would go into answers that come too late.
absl::Status CheckTimeLeft(const Scheduler::Ticket& ticket, const Scheduler::Queue& queue,
                           Clock::time_point now) {
  const Clock::time_point deadline = ticket.job.caller.deadline;
  if (deadline == Clock::time_point::max() || ticket.rows_taken > 0 ||
      queue.waiting_rows < queue.max_rows ||
      deadline - now > 2 * queue.last_batch_time + (deadline - ticket.submitted) / 4 ||
      deadline - now > now - ticket.submitted) {
    return absl::OkStatus();
  }
  return absl::UnavailableError("the server is too busy to meet the deadline; try again");
}

}  // namespace

std::int64_t RowsPerBatch(const Program& program, const Backend::BatchLimits& limits) {
  return std::min(limits.max_batch_bytes / std::max<std::int64_t>(1, program.bytes()),
                  limits.max_batch_cost / std::max<std::int64_t>(1, program.cost));
}

absl::Status Scheduler::Ticket::CheckWanted(Clock::time_point now) const {
  if (job.caller.cancelled != nullptr && job.caller.cancelled->load()) {
    return absl::CancelledError("the caller cancelled the request");
  }
  if (now >= job.caller.deadline) {
    return absl::DeadlineExceededError("the deadline passed before the request was done");
  }
  return absl::OkStatus();
}

Scheduler::Queue* Scheduler::Add(std::unique_ptr<Ticket> ticket) {
  const std::int64_t rows = RowsPerBatch(*ticket->job.program, limits_);
  const Key key = {ticket->job.program.get(), rows > 0 && ticket->job.rows > rows};
  const auto [entry, is_new] = queues_.try_emplace(key);
  Queue& queue = entry->second;
  if (is_new) {
    queue.key = key;
    queue.program = ticket->job.program;
    queue.sites.resize(loads_.size());
    queue.max_rows = std::max<std::int64_t>(1, rows);
    queue.long_rows = rows == 0;
  }
  ++accounts_[ticket->job.caller.id].jobs;
  Advance(queue, ticket.release());
  Refresh(queue);
  return is_new ? &queue : nullptr;
}

int Scheduler::StartPlanning(Queue& queue) {
  // Devices that are equally busy take turns, so that their caches fill evenly.
  const int first = planner_ + 1;
  planner_ = first % loads_.size();
  for (int i = 1; i < loads_.size(); ++i) {
    const int device = (first + i) % loads_.size();
    if (loads_[device].lanes < loads_[planner_].lanes) planner_ = device;
  }
  queue.sites[planner_].state = Site::kPlanning;
  ++queue.planning;
  return planner_;
}

bool Scheduler::StillWanted(Queue& queue, Clock::time_point now) {
  while (!queue.waiting.empty()) {
    Ticket* ticket = queue.waiting.begin()->second;
    ticket->outcome.status = ticket->CheckWanted(now);
    if (ticket->outcome.status.ok()) return true;
    Advance(queue, PopFirst(queue));
  }
  queue.planning = 0;
  Refresh(queue);
  return false;
}

void Scheduler::SetPlans(Queue& queue, absl::StatusOr<Plans> plans, int device) {
  Site& site = queue.sites[device];
  queue.planning -= site.state == Site::kPlanning;
  site.state = plans.ok() ? Site::kWarm : Site::kFailed;
  if (plans.ok()) {
    site.plans = *std::move(plans);
    queue.planned = true;
  } else if (!queue.planned) {
    while (!queue.waiting.empty()) {
      Ticket* ticket = PopFirst(queue);
      ticket->outcome.status = plans.status();
      Advance(queue, ticket);
    }
  }
  Refresh(queue);
}

std::optional<Scheduler::Dispatch> Scheduler::Next(Clock::time_point now, std::int64_t max_cost) {
  while (Queue* queue = First(max_cost)) {
    const int device = DeviceFor(*queue, Site::kWarm).value_or(0);
    if (std::optional<Dispatch> dispatch = Start(*queue, device, now)) {
      Place(*dispatch);
      return dispatch;
    }
  }
  return std::nullopt;
}

std::optional<Scheduler::Dispatch> Scheduler::NextBeside(int device, Clock::time_point now,
                                                         std::int64_t max_cost) {
  if (ready_.empty()) return std::nullopt;
  Queue& queue = *ready_.begin()->second;
  if (queue.sites[device].state != Site::kWarm || !queue.Fits(queue.waiting_rows, max_cost)) {
    return std::nullopt;
  }
  std::optional<Dispatch> dispatch = Start(queue, device, now);
  if (dispatch) dispatch->has_lane = false;
  return dispatch;
}

std::optional<Scheduler::Dispatch> Scheduler::Start(Queue& queue, int device,
                                                    Clock::time_point now) {
  served_ = std::max(served_, queue.waiting.begin()->first.first);
  Dispatch dispatch = Take(queue, now);
  dispatch.device = device;
  for (const Piece& piece : dispatch.pieces) {
    if (piece.job_row == 0) piece.ticket->outcome.device = device;
  }
  if (dispatch.rows > 0) {
    CountServed(TurnCost(queue, dispatch.rows));
    ++queue.running;
  }
  Refresh(queue);
  if (dispatch.rows == 0) return std::nullopt;
  return dispatch;
}

void Scheduler::Finish(const Dispatch& dispatch, Clock::time_point now) {
  Queue& queue = *dispatch.queue;
  for (const Piece& piece : dispatch.pieces) {
    Ticket* ticket = piece.ticket;
    Outcome& outcome = ticket->outcome;
    --ticket->pieces_running;
    outcome.computed = now - ticket->submitted - outcome.queued;
    if (!piece.status.ok()) {
      outcome.status.Update(ticket->CheckWanted(now));
      outcome.status.Update(piece.status);
    }
    if (!ticket->waiting) Advance(queue, ticket);
  }
  queue.last_batch_time = now - dispatch.started;
  --queue.running;
  if (dispatch.has_lane) CountLane(dispatch, -1);
  Refresh(queue);
}

void Scheduler::Pause(const Dispatch& dispatch) {
  CountLane(dispatch, -1);
  paused_.emplace(NextTurn(*dispatch.pieces[0].ticket, TurnCost(*dispatch.queue, 1)), &dispatch);
}

const Scheduler::Dispatch* Scheduler::Resume() {
  const auto first = FirstPaused();
  if (first == paused_.end()) return nullptr;
  const Dispatch* dispatch = first->second;
  served_ = std::max(served_, first->first.first);
  CountServed(TurnCost(*dispatch->queue, 1));
  paused_.erase(first);
  CountLane(*dispatch, 1);
  return dispatch;
}

Scheduler::Paused::const_iterator Scheduler::FirstPaused() const {
  if (paused_.empty() || !AnyDeviceHasRoom(/*long_row=*/true)) return paused_.end();
  const auto first = std::ranges::find_if(paused_, [&](const auto& entry) {
    return HasRoom(loads_[entry.second->device], /*long_row=*/true);
  });
  if (first == paused_.end()) return first;
  // Against a queue it counts from the end of its turn. Many rows can start a turn at about one
  // place in line, and a newcomer would otherwise wait for a round of them all.
  const absl::uint128 end = first->first.first + TurnCost(*first->second->queue, 1);
  const Queue* queue = First(kTooLarge);
  return queue != nullptr && queue->waiting.begin()->first.first <= end ? paused_.end() : first;
}

bool Scheduler::HasRoom(const Load& load, bool long_row) const {
  return load.lanes < limits_.lanes && (!long_row || load.long_lanes < limits_.long_lanes);
}

bool Scheduler::AnyDeviceHasRoom(bool long_row) const {
  return std::ranges::any_of(loads_, [&](const Load& load) { return HasRoom(load, long_row); });
}

void Scheduler::CountLane(const Dispatch& dispatch, int change) {
  busy_lanes_ += change;
  loads_[dispatch.device].lanes += change;
  if (dispatch.queue->long_rows) loads_[dispatch.device].long_lanes += change;
}

std::int64_t Scheduler::TurnCost(const Queue& queue, std::int64_t rows) const {
  return std::min(MultiplySizes(queue.program->cost, rows), limits_.turn_cost);
}

Scheduler::Turn Scheduler::NextTurn(const Ticket& ticket, std::int64_t cost) {
  absl::uint128& served = accounts_[ticket.job.caller.id].served;
  const absl::uint128 start = std::max(served, served_);
  served = start + cost;
  return {start, turns_++};
}

void Scheduler::CountServed(std::int64_t cost) {
  // A share of the work, as if a newcomer had one too. Without it, callers with one job at a time
  // would always be first.
  served_ += CeilDiv(cost, accounts_.size() + 1);
}

Scheduler::Queue* Scheduler::First(std::int64_t max_cost) const {
  Queue* first = nullptr;
  for (const auto* ready : {&ready_, &ready_long_}) {
    if (!AnyDeviceHasRoom(/*long_row=*/ready == &ready_long_)) break;
    const auto found = std::ranges::find_if(*ready, [&](const auto& entry) {
      return DeviceFor(*entry.second, Site::kWarm).has_value();
    });
    if (found != ready->end() && (first == nullptr || found->first < first->listed)) {
      first = found->second;
    }
  }
  return first != nullptr && first->Fits(first->waiting_rows, max_cost) ? first : nullptr;
}

std::optional<int> Scheduler::DeviceFor(const Queue& queue, Site::State state) const {
  std::optional<int> best;
  for (int device = 0; device < loads_.size(); ++device) {
    const Load& load = loads_[device];
    if (queue.sites[device].state == state && HasRoom(load, queue.long_rows) &&
        (!best || load.lanes < loads_[*best].lanes)) {
      best = device;
    }
  }
  return best;
}

void Scheduler::Place(Dispatch& dispatch) {
  Queue& queue = *dispatch.queue;
  const Load& load = loads_[dispatch.device];
  if (const std::optional<int> cold = DeviceFor(queue, Site::kCold);
      cold && (loads_[*cold].lanes < load.lanes || !queue.waiting.empty())) {
    dispatch.spread_to = cold;
    queue.sites[*cold].state = Site::kPlanning;
    ++queue.planning;
  }
  CountLane(dispatch, 1);
}

Scheduler::Dispatch Scheduler::Take(Queue& queue, Clock::time_point now) {
  Dispatch dispatch = {.queue = &queue, .started = now};
  dispatch.pieces.reserve(std::min<std::int64_t>(queue.waiting.size(), queue.max_rows));
  while (!queue.waiting.empty() && dispatch.rows < queue.max_rows) {
    Ticket* ticket = PopFirst(queue);
    ticket->outcome.status.Update(ticket->CheckWanted(now));
    ticket->outcome.status.Update(CheckTimeLeft(*ticket, queue, now));
    if (ticket->outcome.status.ok()) {
      if (ticket->rows_taken == 0) ticket->outcome.queued = now - ticket->submitted;
      const std::int64_t rows =
          std::min(ticket->job.rows - ticket->rows_taken, queue.max_rows - dispatch.rows);
      dispatch.pieces.push_back({ticket, ticket->rows_taken, dispatch.rows, rows});
      dispatch.rows += rows;
      ticket->rows_taken += rows;
      ++ticket->pieces_running;
    }
    Advance(queue, ticket);
  }
  for (const Piece& piece : dispatch.pieces) {
    int& batch_jobs = piece.ticket->outcome.batch_jobs;
    batch_jobs = std::max<int>(batch_jobs, dispatch.pieces.size());
  }
  return dispatch;
}

void Scheduler::Advance(Queue& queue, Ticket* ticket) {
  const std::int64_t rows_left = ticket->job.rows - ticket->rows_taken;
  if (rows_left > 0 && ticket->outcome.status.ok()) {
    if (ticket->pieces_running >= ticket->job.max_lanes) return;
    queue.waiting.emplace(NextTurn(*ticket, TurnCost(queue, std::min(rows_left, queue.max_rows))),
                          ticket);
    queue.waiting_rows += rows_left;
    ticket->waiting = true;
  } else if (ticket->pieces_running == 0) {
    const auto account = accounts_.find(ticket->job.caller.id);
    if (--account->second.jobs == 0) accounts_.erase(account);
    ended_.emplace_back(ticket);
  }
}

Scheduler::Ticket* Scheduler::PopFirst(Queue& queue) {
  Ticket* ticket = queue.waiting.begin()->second;
  queue.waiting.erase(queue.waiting.begin());
  queue.waiting_rows -= ticket->job.rows - ticket->rows_taken;
  ticket->waiting = false;
  return ticket;
}

void Scheduler::Refresh(Queue& queue) {
  const bool worth_a_lane =
      queue.running == 0 || queue.waiting_rows >= queue.max_rows ||
      MultiplySizes(queue.waiting_rows, queue.program->cost) >= limits_.launch_cost;
  std::optional<Turn> turn;
  if (queue.planned && !queue.waiting.empty() && worth_a_lane) turn = queue.waiting.begin()->first;
  if (turn != queue.listed) {
    auto& ready = queue.long_rows ? ready_long_ : ready_;
    if (queue.listed) ready.erase(*queue.listed);
    if (turn) ready.emplace(*turn, &queue);
    queue.listed = turn;
  }
  if (queue.waiting.empty() && queue.running == 0 && queue.planning == 0) {
    queues_.erase(queues_.find(queue.key));
  }
}

}  // namespace spectrad
