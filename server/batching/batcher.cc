#include "server/batching/batcher.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/trace/trace.h"

namespace spectrad {
namespace {

constexpr int kPlanners = 4;
// With more lanes at work, sharing out their copies costs more in waking threads than it saves.
constexpr int kMostLanesSharingCopies = 2;

}  // namespace

absl::StatusOr<std::unique_ptr<Batcher>> Batcher::Create(absl::Span<Backend* const> backends,
                                                         const Options& options) {
  std::vector<Lanes> lanes(backends.size());
  for (int device = 0; device < backends.size(); ++device) {
    lanes[device].free.resize(backends[0]->batch_limits().lanes);
    for (std::unique_ptr<Lane>& lane : lanes[device].free) {
      ABSL_ASSIGN_OR_RETURN(lane, backends[device]->NewLane());
    }
  }
  return std::unique_ptr<Batcher>(new Batcher(backends, std::move(lanes), options));
}

Batcher::Batcher(absl::Span<Backend* const> backends, std::vector<Lanes> lanes,
                 const Options& options)
    : devices_(backends, options.plans, options.on_device_lost),
      around_answers_(options.around_answers),
      limits_(backends[0]->batch_limits()),
      lanes_(std::move(lanes)),
      scheduler_(limits_, backends.size()),
      copy_pool_(options.copy_threads),
      planners_(kPlanners) {
  const Lock lock(mutex_);
  while (drivers_.size() < this->lanes()) drivers_.emplace_back([this] { Drive(); });
}

Batcher::~Batcher() {
  mutex_.lock();
  stopping_ = true;
  UnlockAndAnswer();
  // A long row may add a driver while the others are being joined.
  for (mutex_.lock(); !drivers_.empty(); mutex_.lock()) {
    std::vector<std::thread> drivers = std::exchange(drivers_, {});
    mutex_.unlock();
    for (std::thread& driver : drivers) driver.join();
  }
  mutex_.unlock();
  while (threads_in_run_here_ > 0) std::this_thread::yield();
}

void Batcher::Submit(Job job) {
  auto queued = std::make_unique<Scheduler::QueuedJob>(std::move(job), Clock::now());
  mutex_.lock();
  Add(std::move(queued));
  UnlockAndAnswer();
}

void Batcher::RunHere(std::vector<Job> jobs, Batches batches) {
  ++threads_in_run_here_;
  const Clock::time_point now = Clock::now();
  Scheduler::QueuedJobs queued_jobs;
  queued_jobs.reserve(jobs.size());
  for (Job& job : jobs)
    queued_jobs.push_back(std::make_unique<Scheduler::QueuedJob>(std::move(job), now));
  mutex_.lock();
  for (auto& queued : queued_jobs) Add(std::move(queued));
  Serve(batches == Batches::kBrief ? limits_.brief_cost : limits_.max_batch_cost);
  --threads_in_run_here_;
}

void Batcher::Warm(std::vector<PlanKey> keys) {
  planners_.Post([this, keys = std::move(keys)] {
    for (const PlanKey& key : keys) {
      for (int device = 0; device < devices_.count(); ++device) {
        if (const Lock lock(mutex_); stopping_) return;
        // A request that needs the plan will meet the error again, and report it.
        devices_.plans(device).Build(key).IgnoreError();
      }
    }
  });
}

int Batcher::busy_lanes() {
  const Lock lock(mutex_);
  return scheduler_.busy_lanes();
}

void Batcher::Add(std::unique_ptr<Scheduler::QueuedJob> queued) {
  Scheduler::Queue* queue = scheduler_.Add(std::move(queued));
  if (queue == nullptr) return;
  for (int device = 0; device < devices_.count(); ++device) {
    if (std::optional<Plans> plans = devices_.plans(device).Find(*queue->program)) {
      scheduler_.SetPlans(*queue, *std::move(plans), device);
    }
  }
  if (!queue->planned) Plan(*queue, scheduler_.StartPlanning(*queue), /*first=*/true);
}

void Batcher::Drive() {
  while (true) {
    mutex_.lock();
    while (!NeedsDriver()) {
      idle_drivers_.Sleep(mutex_);
      waking_ = false;
    }
    if (stopping_ && scheduler_.empty()) return UnlockAndAnswer();
    Serve(kTooLarge);
  }
}

void Batcher::Serve(std::int64_t max_cost) {
  const bool is_driver = max_cost == kTooLarge;
  Scheduler::QueuedJobs ended;
  ResumeRows();
  do {
    const Clock::time_point now = Clock::now();
    std::optional<Scheduler::Dispatch> dispatch = scheduler_.Next(now, max_cost);
    std::ranges::move(scheduler_.TakeEnded(), std::back_inserter(ended));
    if (!dispatch) break;
    Dispatches dispatches;
    dispatches.push_back(*std::move(dispatch));
    AddBriefBatches(dispatches, now);
    Run(dispatches, ended);
    std::ranges::move(scheduler_.TakeEnded(), std::back_inserter(ended));
    ResumeRows();
    // Results that are ready must not wait for another batch.
  } while (is_driver && ended.empty());
  UnlockAndAnswer();
  AnswerJobs(std::move(ended), copy_pool_, around_answers_, /*last_here=*/true);
}

void Batcher::AddBriefBatches(Dispatches& dispatches, Clock::time_point now) {
  for (std::int64_t room = limits_.brief_cost; dispatches.size() < limits_.batches_together;) {
    const Scheduler::Dispatch& last = dispatches.back();
    if (!last.queue->Fits(last.rows, room)) return;
    room -= last.rows * last.queue->program->cost;
    std::optional<Scheduler::Dispatch> next = scheduler_.NextBeside(last.device, now, room);
    if (!next) return;
    dispatches.push_back(*std::move(next));
  }
}

void Batcher::Run(Dispatches& dispatches, Scheduler::QueuedJobs& ended) {
  const Scheduler::Dispatch& first = dispatches.front();
  std::unique_ptr<Lane> lane = std::move(lanes_[first.device].free.back());
  lanes_[first.device].free.pop_back();
  const bool share_copies = scheduler_.busy_lanes() <= kMostLanesSharingCopies;
  const bool brief = first.queue->Fits(first.rows, limits_.brief_cost);
  // A brief batch ends before a driver would wake, and another thread often takes the rest by then.
  SleepingThreads::Wakeup driver =
      brief && scheduler_.HasWork(limits_.brief_cost) ? nullptr : WakeDriver();
  mutex_.unlock();
  driver.reset();
  if (first.spread_to) Plan(*first.queue, *first.spread_to, /*first=*/false);
  if (!brief)
    AnswerJobs(std::exchange(ended, {}), copy_pool_, around_answers_, /*last_here=*/false);

  devices_.Run(*lane, absl::MakeSpan(dispatches), share_copies ? &copy_pool_ : nullptr,
               [this](const Scheduler::Dispatch& dispatch) { AwaitTurn(dispatch); });

  const Clock::time_point now = Clock::now();
  mutex_.lock();
  lanes_[first.device].free.push_back(std::move(lane));
  for (const Scheduler::Dispatch& dispatch : dispatches) scheduler_.Finish(dispatch, now);
}

void Batcher::AwaitTurn(const Scheduler::Dispatch& dispatch) {
  const Lock lock(mutex_);
  int& spare = lanes_[dispatch.device].spare;
  if (spare == 0 && !AddSpareLane(dispatch.device)) return;
  --spare;
  SleepingThreads sleeper;
  paused_[&dispatch] = &sleeper;
  scheduler_.Pause(dispatch);
  ResumeRows();
  WakeDriver().reset();
  while (paused_.contains(&dispatch)) sleeper.Sleep(mutex_);
  ++spare;
}

bool Batcher::AddSpareLane(int device) {
  absl::StatusOr<std::unique_ptr<Lane>> lane = devices_.backend(device).NewLane();
  if (!lane.ok()) return false;
  try {
    drivers_.emplace_back([this] { Drive(); });
  } catch (const std::system_error&) {
    return false;
  }
  lanes_[device].free.insert(lanes_[device].free.begin(), *std::move(lane));
  ++lanes_[device].spare;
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
    absl::StatusOr<Plans> plans = devices_.plans(device).Build(*queue.program, [&] {
      if (!first) return true;
      mutex_.lock();
      wanted = scheduler_.StillWanted(queue, Clock::now());
      UnlockAndAnswer();
      return wanted;
    });
    if (!wanted) return;
    if (!plans.ok()) plans = devices_.Diagnose(device, plans.status());
    mutex_.lock();
    scheduler_.SetPlans(queue, std::move(plans), device);
    UnlockAndAnswer();
  });
}

bool Batcher::NeedsDriver() const {
  return scheduler_.HasWork() || (stopping_ && scheduler_.empty());
}

SleepingThreads::Wakeup Batcher::WakeDriver() {
  if (waking_ || !NeedsDriver()) return nullptr;
  SleepingThreads::Wakeup driver = idle_drivers_.TakeOne();
  waking_ = driver != nullptr;
  return driver;
}

void Batcher::UnlockAndAnswer() {
  SleepingThreads::Wakeup driver = WakeDriver();
  Scheduler::QueuedJobs ended = scheduler_.TakeEnded();
  mutex_.unlock();
  driver.reset();
  AnswerJobs(std::move(ended), copy_pool_, around_answers_, /*last_here=*/false);
}

}  // namespace spectrad
