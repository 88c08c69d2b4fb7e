#include "server/batching/batcher.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/threads/burst.h"
#include "kernels/trace/trace.h"
#include "server/batching/running_batch.h"

namespace spectrad {
namespace {

constexpr int kPlanners = 4;
// The answers that are worth waking a courier for.
constexpr int kAnswersPerTask = 32;
// A thread that has answers to give starts no batch after this long.
constexpr std::chrono::microseconds kServingTime{300};
// How often one Burst may borrow a lane. Its thread has other duties.
constexpr int kMostBorrowings = 4;
// With more lanes at work, sharing out their copies costs more in waking threads than it saves.
constexpr int kMostLanesWithCouriers = 2;

// The jobs that this thread's Burst is going to add to a batcher, and perhaps run.
thread_local const Batcher* lender = nullptr;
thread_local Scheduler::Tickets deferred;

absl::Status DeviceLost() {
  return absl::UnavailableError("the device has failed, and the server is stopping");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Batcher>> Batcher::Create(absl::Span<Backend* const> backends,
                                                         Options options) {
  std::vector<std::unique_ptr<Device>> devices;
  for (Backend* backend : backends) {
    Device& device = *devices.emplace_back(std::make_unique<Device>(*backend, options.plans));
    device.free_lanes.resize(backends[0]->appetite().lanes);
    for (std::unique_ptr<Lane>& lane : device.free_lanes) {
      ABSL_ASSIGN_OR_RETURN(lane, backend->NewLane());
    }
  }
  return std::unique_ptr<Batcher>(new Batcher(std::move(devices), std::move(options)));
}

Batcher::Batcher(std::vector<std::unique_ptr<Device>> devices, Options options)
    : devices_(std::move(devices)),
      options_(std::move(options)),
      appetite_(backend(0).appetite()),
      scheduler_(appetite_, devices_.size()),
      couriers_(options_.couriers),
      planners_(kPlanners) {
  const std::lock_guard lock(mutex_);
  while (drivers_.size() < lanes()) drivers_.emplace_back([this] { Drive(); });
}

Batcher::~Batcher() {
  while (borrowers_ > 0) std::this_thread::yield();
  Lock lock(mutex_);
  stopping_ = true;
  Release(lock);
  for (lock.lock(); !drivers_.empty(); lock.lock()) {
    std::vector<std::thread> drivers = std::exchange(drivers_, {});
    lock.unlock();
    for (std::thread& driver : drivers) driver.join();
  }
  lock.unlock();
  while (borrowers_ > 0) std::this_thread::yield();
}

void Batcher::Submit(Job job) {
  const bool borrow = Burst::IsOpen() && Burst::Rounds() < kMostBorrowings &&
                      (lender == nullptr || lender == this) && IsBrief(*job.program, job.rows);
  auto ticket = std::make_unique<Scheduler::Ticket>(std::move(job), Clock::now());
  if (!borrow) {
    Lock lock(mutex_);
    Add(std::move(ticket));
    return Release(lock);
  }
  deferred.push_back(std::move(ticket));
  if (std::exchange(lender, this) == this) return;
  ++borrowers_;
  Burst::Defer(Burst::kWork, [this] {
    Lock lock(mutex_);
    for (auto& each : deferred) Add(std::move(each));
    deferred.clear();
    lender = nullptr;
    Serve(lock, appetite_.brief_cost);
    --borrowers_;
  });
}

void Batcher::Warm(std::vector<PlanKey> keys) {
  planners_.Post([this, keys = std::move(keys)] {
    for (const PlanKey& key : keys) {
      for (const std::unique_ptr<Device>& device : devices_) {
        if (const std::lock_guard lock(mutex_); stopping_) return;
        // A request that needs the plan will meet the error again, and report it.
        device->plans.Build(key).IgnoreError();
      }
    }
  });
}

int Batcher::busy_lanes() {
  const std::lock_guard lock(mutex_);
  return scheduler_.busy_lanes();
}

PlanCache::Counts Batcher::plan_counts() const {
  PlanCache::Counts sum;
  for (const std::unique_ptr<Device>& device : devices_) {
    const PlanCache::Counts counts = device->plans.counts();
    sum = {sum.hits + counts.hits, sum.misses + counts.misses, sum.evictions + counts.evictions,
           sum.bytes + counts.bytes};
  }
  return sum;
}

void Batcher::Add(std::unique_ptr<Scheduler::Ticket> ticket) {
  Scheduler::Queue* queue = scheduler_.Add(std::move(ticket));
  if (queue == nullptr) return;
  for (int device = 0; device < devices(); ++device) {
    if (std::optional<Plans> plans = devices_[device]->plans.Find(*queue->program)) {
      scheduler_.SetPlans(*queue, *std::move(plans), device);
    }
  }
  if (!queue->planned) Plan(*queue, scheduler_.StartPlanning(*queue), /*first=*/true);
}

void Batcher::Drive() {
  while (true) {
    Lock lock(mutex_);
    while (!NeedsDriver()) {
      idle_drivers_.Sleep(lock);
      waking_ = false;
    }
    if (stopping_ && scheduler_.empty()) return Release(lock);
    Serve(lock, kTooLarge);
  }
}

void Batcher::Serve(Lock& lock, std::int64_t max_cost) {
  Scheduler::Tickets ended;
  const Clock::time_point end = Clock::now() + kServingTime;
  while (true) {
    ResumeRows();
    const Clock::time_point now = Clock::now();
    if (now >= end && (!ended.empty() || Burst::IsOpen())) break;
    std::optional<Scheduler::Dispatch> dispatch = scheduler_.Next(now, max_cost);
    std::ranges::move(scheduler_.TakeEnded(), std::back_inserter(ended));
    if (!dispatch) break;
    Dispatches dispatches;
    dispatches.push_back(*std::move(dispatch));
    Gather(dispatches, now);
    Run(dispatches, lock, ended);
    std::ranges::move(scheduler_.TakeEnded(), std::back_inserter(ended));
  }
  Release(lock);
  Answer(std::move(ended), /*idle=*/true);
}

void Batcher::Gather(Dispatches& dispatches, Clock::time_point now) {
  for (std::int64_t room = appetite_.brief_cost; dispatches.size() < appetite_.batches_together;) {
    const Scheduler::Dispatch& last = dispatches.back();
    if (!last.queue->Fits(last.rows, room)) return;
    room -= last.rows * last.queue->program->cost;
    std::optional<Scheduler::Dispatch> next = scheduler_.NextBeside(last.device, now, room);
    if (!next) return;
    dispatches.push_back(*std::move(next));
  }
}

void Batcher::Run(Dispatches& dispatches, Lock& lock, Scheduler::Tickets& ended) {
  const Scheduler::Dispatch& first = dispatches.front();
  auto& free_lanes = devices_[first.device]->free_lanes;
  std::unique_ptr<Lane> lane = std::move(free_lanes.back());
  free_lanes.pop_back();
  WorkerPool* couriers = scheduler_.busy_lanes() <= kMostLanesWithCouriers ? &couriers_ : nullptr;
  const bool brief = first.queue->Fits(first.rows, appetite_.brief_cost);
  // After a brief batch, this thread is back for more brief work sooner than a driver would wake.
  Parking::Wakeup driver =
      brief && scheduler_.HasWork(appetite_.brief_cost) ? nullptr : WakeDriver();
  lock.unlock();
  driver.reset();
  if (first.spread_to) Plan(*first.queue, *first.spread_to, /*first=*/false);
  if (!brief) Answer(std::exchange(ended, {}), /*idle=*/false);

  if (const absl::Status status = RunOnLane(*lane, dispatches, couriers); !status.ok()) {
    const bool shared = dispatches.size() > 1 || first.pieces.size() > 1;
    for (Scheduler::Dispatch& dispatch : dispatches) {
      for (Scheduler::Piece& piece : dispatch.pieces) {
        const Scheduler::Dispatch alone = {.queue = dispatch.queue,
                                           .pieces = {{piece.ticket, piece.job_row, 0, piece.rows}},
                                           .rows = piece.rows,
                                           .device = dispatch.device};
        piece.status = shared ? RunOnLane(*lane, {&alone, 1}, couriers) : status;
      }
    }
  }
  const Clock::time_point now = Clock::now();
  lock.lock();
  free_lanes.push_back(std::move(lane));
  for (const Scheduler::Dispatch& dispatch : dispatches) scheduler_.Finish(dispatch, now);
}

absl::Status Batcher::RunOnLane(Lane& lane, absl::Span<const Scheduler::Dispatch> dispatches,
                                WorkerPool* couriers) {
  if (lost_) return DeviceLost();
  const Trace trace("run");
  const int device = dispatches[0].device;
  absl::InlinedVector<RunningBatch, 8> batches;
  absl::InlinedVector<Lane::Work, 8> works;
  const auto await_turn = [this](const Scheduler::Dispatch& dispatch) { AwaitTurn(dispatch); };
  batches.reserve(dispatches.size());
  for (const Scheduler::Dispatch& dispatch : dispatches) {
    works.push_back({*dispatch.queue->program, dispatch.queue->sites[device].plans,
                     batches.emplace_back(couriers, dispatch, await_turn)});
  }
  const absl::Status status = lane.RunTogether(works);
  if (!status.ok() && !absl::IsCancelled(status)) CheckDevice(device);
  return status;
}

void Batcher::AwaitTurn(const Scheduler::Dispatch& dispatch) {
  Device& device = *devices_[dispatch.device];
  Lock lock(mutex_);
  if (device.spare_lanes == 0 && !AddSpareLane(device)) return;
  --device.spare_lanes;
  Parking parking;
  paused_[&dispatch] = &parking;
  scheduler_.Pause(dispatch);
  ResumeRows();
  WakeDriver().reset();
  while (paused_.contains(&dispatch)) parking.Sleep(lock);
  ++device.spare_lanes;
}

bool Batcher::AddSpareLane(Device& device) {
  absl::StatusOr<std::unique_ptr<Lane>> lane = device.backend.NewLane();
  if (!lane.ok()) return false;
  try {
    drivers_.emplace_back([this] { Drive(); });
  } catch (const std::system_error&) {
    return false;
  }
  device.free_lanes.insert(device.free_lanes.begin(), *std::move(lane));
  ++device.spare_lanes;
  return true;
}

void Batcher::ResumeRows() {
  while (const Scheduler::Dispatch* dispatch = scheduler_.Resume()) {
    paused_.extract(dispatch).mapped()->TakeOne().reset();
  }
}

void Batcher::Plan(Scheduler::Queue& queue, int device, bool first) {
  planners_.Post([this, &queue, device, first] {
    const Trace trace("plan");
    bool wanted = true;
    absl::StatusOr<Plans> plans = devices_[device]->plans.Build(*queue.program, [&] {
      if (!first) return true;
      Lock lock(mutex_);
      wanted = scheduler_.StillWanted(queue, Clock::now());
      Release(lock);
      return wanted;
    });
    if (!wanted) return;
    if (!plans.ok() && CheckDevice(device)) plans = DeviceLost();
    Lock lock(mutex_);
    scheduler_.SetPlans(queue, std::move(plans), device);
    Release(lock);
  });
}

bool Batcher::CheckDevice(int device) {
  const absl::Status health = backend(device).Health();
  if (!health.ok() && !lost_.exchange(true) && options_.on_device_lost) {
    options_.on_device_lost(health);
  }
  return !health.ok();
}

bool Batcher::NeedsDriver() const {
  return scheduler_.HasWork() || (stopping_ && scheduler_.empty());
}

Parking::Wakeup Batcher::WakeDriver() {
  if (waking_ || !NeedsDriver()) return nullptr;
  Parking::Wakeup driver = idle_drivers_.TakeOne();
  waking_ = driver != nullptr;
  return driver;
}

void Batcher::Release(Lock& lock) {
  Parking::Wakeup driver = WakeDriver();
  Scheduler::Tickets ended = scheduler_.TakeEnded();
  lock.unlock();
  driver.reset();
  Answer(std::move(ended), /*idle=*/false);
}

void Batcher::Answer(Scheduler::Tickets tickets, bool idle) {
  // One thread answers all of a caller's jobs, so that they go out in one write.
  const auto caller = [](const auto& ticket) { return ticket->job.caller.id; };
  if (tickets.size() > kAnswersPerTask) std::ranges::stable_sort(tickets, {}, caller);
  for (auto first = tickets.begin(); first != tickets.end();) {
    auto last = first + std::min<std::ptrdiff_t>(kAnswersPerTask, tickets.end() - first);
    while (last != tickets.end() && caller(*last) == caller(last[-1])) ++last;
    auto task = [some = Scheduler::Tickets(std::move_iterator(first), std::move_iterator(last))] {
      const Trace trace("answer");
      const Burst burst;
      for (const auto& ticket : some) ticket->job.done(ticket->outcome);
    };
    first = last;
    if (idle && last == tickets.end()) return task();
    couriers_.Post(std::move(task));
  }
}

}  // namespace spectrad
