#include "server/batching/scheduler.h"

#include <algorithm>

#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

// Under overload, the jobs at the front are always about to expire. Were they run, all the work
// would go into answers that come too late.
absl::Status CheckTimeLeft(const Scheduler::QueuedJob& queued, const Scheduler::Queue& queue,
                           Clock::time_point now) {
  const Clock::time_point deadline = queued.job.caller.deadline;
  if (deadline == Clock::time_point::max() || queued.rows_taken > 0 ||
      queue.waiting_rows < queue.max_rows ||
      deadline - now > 2 * queue.last_batch_time + (deadline - queued.submitted) / 4 ||
      deadline - now > now - queued.submitted) {
    return absl::OkStatus();
  }
  return absl::UnavailableError("the server is too busy to meet the deadline; try again");
}

}  // namespace

std::int64_t RowsPerBatch(const Program& program, const Backend::BatchLimits& limits) {
  return std::min(limits.max_batch_bytes / std::max<std::int64_t>(1, program.bytes()),
                  limits.max_batch_cost / std::max<std::int64_t>(1, program.cost));
}

Scheduler::Queue* Scheduler::Add(std::unique_ptr<QueuedJob> queued) {
  const std::int64_t rows = RowsPerBatch(*queued->job.program, limits_);
  const Key key = {queued->job.program.get(), rows > 0 && queued->job.rows > rows};
  const auto [entry, is_new] = queues_.try_emplace(key);
  Queue& queue = entry->second;
  if (is_new) {
    queue.key = key;
    queue.program = queued->job.program;
    queue.devices.resize(loads_.size());
    queue.max_rows = std::max<std::int64_t>(1, rows);
    queue.long_rows = rows == 0;
  }
  ++accounts_[queued->job.caller.id].jobs;
  Advance(queue, queued.release());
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
  queue.devices[planner_].state = DevicePlans::kPlanning;
  ++queue.planning;
  return planner_;
}

bool Scheduler::StillWanted(Queue& queue, Clock::time_point now) {
  while (!queue.waiting.empty()) {
    QueuedJob* queued = queue.waiting.begin()->second;
    queued->outcome.status = queued->job.caller.CheckWaiting(now);
    if (queued->outcome.status.ok()) return true;
    Advance(queue, PopFirst(queue));
  }
  queue.planning = 0;
  Refresh(queue);
  return false;
}

void Scheduler::SetPlans(Queue& queue, absl::StatusOr<Plans> plans, int device) {
  DevicePlans& own = queue.devices[device];
  queue.planning -= own.state == DevicePlans::kPlanning;
  own.state = plans.ok() ? DevicePlans::kWarm : DevicePlans::kFailed;
  if (plans.ok()) {
    own.plans = *std::move(plans);
    queue.planned = true;
  } else if (!queue.planned) {
    while (!queue.waiting.empty()) {
      QueuedJob* queued = PopFirst(queue);
      queued->outcome.status = plans.status();
      Advance(queue, queued);
    }
  }
  Refresh(queue);
}

std::optional<Scheduler::Dispatch> Scheduler::Next(Clock::time_point now, std::int64_t max_cost) {
  while (Queue* queue = First(max_cost)) {
    const int device = DeviceFor(*queue, DevicePlans::kWarm).value_or(0);
    if (std::optional<Dispatch> dispatch = Start(*queue, device, now)) {
      AssignLane(*dispatch);
      return dispatch;
    }
  }
  return std::nullopt;
}

std::optional<Scheduler::Dispatch> Scheduler::NextBeside(int device, Clock::time_point now,
                                                         std::int64_t max_cost) {
  if (ready_.empty()) return std::nullopt;
  Queue& queue = *ready_.begin()->second;
  if (queue.devices[device].state != DevicePlans::kWarm ||
      !queue.Fits(queue.waiting_rows, max_cost)) {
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
    if (piece.job_row == 0) piece.queued->outcome.device = device;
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
    QueuedJob* queued = piece.queued;
    Outcome& outcome = queued->outcome;
    --queued->pieces_running;
    outcome.computed = now - queued->submitted - outcome.queued;
    if (!piece.status.ok()) {
      outcome.status.Update(queued->job.caller.CheckWaiting(now));
      outcome.status.Update(piece.status);
    }
    if (!queued->waiting) Advance(queue, queued);
  }
  queue.last_batch_time = now - dispatch.started;
  --queue.running;
  if (dispatch.has_lane) CountLane(dispatch, -1);
  Refresh(queue);
}

void Scheduler::Pause(const Dispatch& dispatch) {
  CountLane(dispatch, -1);
  paused_.emplace(NextTurn(*dispatch.pieces[0].queued, TurnCost(*dispatch.queue, 1)), &dispatch);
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
  // Compare the queue's turn with the end of the row's, not its start. Many paused rows can have
  // about the same start, and a new job would otherwise wait until each of them has had a turn.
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

Scheduler::Turn Scheduler::NextTurn(const QueuedJob& queued, std::int64_t cost) {
  absl::uint128& served = accounts_[queued.job.caller.id].served;
  const absl::uint128 start = std::max(served, served_);
  served = start + cost;
  return {start, turns_++};
}

void Scheduler::CountServed(std::int64_t cost) {
  // Advance by one caller's share of the work. A caller with one job at a time starts each at
  // `served_`, and would always be first if that stood still.
  served_ += CeilDiv(cost, accounts_.size() + 1);
}

Scheduler::Queue* Scheduler::First(std::int64_t max_cost) const {
  Queue* first = nullptr;
  for (const auto* ready : {&ready_, &ready_long_}) {
    if (!AnyDeviceHasRoom(/*long_row=*/ready == &ready_long_)) break;
    const auto found = std::ranges::find_if(*ready, [&](const auto& entry) {
      return DeviceFor(*entry.second, DevicePlans::kWarm).has_value();
    });
    if (found != ready->end() && (first == nullptr || found->first < first->ready_turn)) {
      first = found->second;
    }
  }
  return first != nullptr && first->Fits(first->waiting_rows, max_cost) ? first : nullptr;
}

std::optional<int> Scheduler::DeviceFor(const Queue& queue, DevicePlans::State state) const {
  std::optional<int> best;
  for (int device = 0; device < loads_.size(); ++device) {
    const Load& load = loads_[device];
    if (queue.devices[device].state == state && HasRoom(load, queue.long_rows) &&
        (!best || load.lanes < loads_[*best].lanes)) {
      best = device;
    }
  }
  return best;
}

void Scheduler::AssignLane(Dispatch& dispatch) {
  Queue& queue = *dispatch.queue;
  const Load& load = loads_[dispatch.device];
  if (const std::optional<int> cold = DeviceFor(queue, DevicePlans::kCold);
      cold && (loads_[*cold].lanes < load.lanes || !queue.waiting.empty())) {
    dispatch.spread_to = cold;
    queue.devices[*cold].state = DevicePlans::kPlanning;
    ++queue.planning;
  }
  CountLane(dispatch, 1);
}

Scheduler::Dispatch Scheduler::Take(Queue& queue, Clock::time_point now) {
  Dispatch dispatch = {.queue = &queue, .started = now};
  dispatch.pieces.reserve(std::min<std::int64_t>(queue.waiting.size(), queue.max_rows));
  while (!queue.waiting.empty() && dispatch.rows < queue.max_rows) {
    QueuedJob* queued = PopFirst(queue);
    queued->outcome.status.Update(queued->job.caller.CheckWaiting(now));
    queued->outcome.status.Update(CheckTimeLeft(*queued, queue, now));
    if (queued->outcome.status.ok()) {
      if (queued->rows_taken == 0) queued->outcome.queued = now - queued->submitted;
      const std::int64_t rows =
          std::min(queued->job.rows - queued->rows_taken, queue.max_rows - dispatch.rows);
      dispatch.pieces.push_back({queued, queued->rows_taken, dispatch.rows, rows});
      dispatch.rows += rows;
      queued->rows_taken += rows;
      ++queued->pieces_running;
    }
    Advance(queue, queued);
  }
  for (const Piece& piece : dispatch.pieces) {
    int& batch_jobs = piece.queued->outcome.batch_jobs;
    batch_jobs = std::max<int>(batch_jobs, dispatch.pieces.size());
  }
  return dispatch;
}

void Scheduler::Advance(Queue& queue, QueuedJob* queued) {
  const std::int64_t rows_left = queued->job.rows - queued->rows_taken;
  if (rows_left > 0 && queued->outcome.status.ok()) {
    if (queued->pieces_running >= queued->job.max_lanes) return;
    queue.waiting.emplace(NextTurn(*queued, TurnCost(queue, std::min(rows_left, queue.max_rows))),
                          queued);
    queue.waiting_rows += rows_left;
    queued->waiting = true;
  } else if (queued->pieces_running == 0) {
    const auto account = accounts_.find(queued->job.caller.id);
    if (--account->second.jobs == 0) accounts_.erase(account);
    ended_.emplace_back(queued);
  }
}

Scheduler::QueuedJob* Scheduler::PopFirst(Queue& queue) {
  QueuedJob* queued = queue.waiting.begin()->second;
  queue.waiting.erase(queue.waiting.begin());
  queue.waiting_rows -= queued->job.rows - queued->rows_taken;
  queued->waiting = false;
  return queued;
}

void Scheduler::Refresh(Queue& queue) {
  const bool worth_a_lane =
      queue.running < limits_.eager_lanes || queue.waiting_rows >= queue.max_rows ||
      MultiplySizes(queue.waiting_rows, queue.program->cost) >= limits_.launch_cost;
  std::optional<Turn> turn;
  if (queue.planned && !queue.waiting.empty() && worth_a_lane) turn = queue.waiting.begin()->first;
  if (turn != queue.ready_turn) {
    auto& ready = queue.long_rows ? ready_long_ : ready_;
    if (queue.ready_turn) ready.erase(*queue.ready_turn);
    if (turn) ready.emplace(*turn, &queue);
    queue.ready_turn = turn;
  }
  if (queue.waiting.empty() && queue.running == 0 && queue.planning == 0) {
    queues_.erase(queues_.find(queue.key));
  }
}

}  // namespace spectrad
