#ifndef SPECTRAD_SERVER_BATCHING_BATCHER_H_
#define SPECTRAD_SERVER_BATCHING_BATCHER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "kernels/program/plan_cache.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/parking.h"
#include "kernels/threads/worker_pool.h"
#include "server/batching/job.h"
#include "server/batching/scheduler.h"

namespace spectrad {

// Gathers concurrent jobs with the same program into batches, and runs them on its devices' lanes.
//
// There is no timer: a job waits only for its plans, or behind work that is running. The batcher
// has a thread, a *driver*, for each lane. But waking one takes longer than a brief batch does, so
// a thread that submits in a Burst borrows a lane, and runs brief batches itself.
//
// A long row that waits for its next turn keeps its driver and its Lane object, so the batcher adds
// one of each in their place. Thread-safe.
class Batcher {
 public:
  struct Options {
    // For each device.
    PlanCache::Options plans = {};
    // The threads that share large copies with the lanes, and answer jobs.
    int couriers = 2;
    // Called once, on any thread, if a device fails for good. Later jobs get UNAVAILABLE.
    std::function<void(const absl::Status&)> on_device_lost = {};
  };

  // The back ends must be of one kind, and outlive the batcher.
  static absl::StatusOr<std::unique_ptr<Batcher>> Create(absl::Span<Backend* const> backends,
                                                         Options options);
  static absl::StatusOr<std::unique_ptr<Batcher>> Create(Backend& backend) {
    return Create({&backend}, {});
  }

  // Waits until every job is done.
  ~Batcher();

  // Calls `job.done` exactly once, in a Burst: on another thread, or later in this thread's. A
  // batch that fails is run again job by job, so one job's failure is never another's.
  void Submit(Job job) ABSL_LOCKS_EXCLUDED(mutex_);

  // Builds these plans on each device in the background, one after another.
  void Warm(std::vector<PlanKey> keys);

  // Whether a job would run on the thread that submits it.
  bool IsBrief(const Program& program, std::int64_t rows) const {
    return MultiplySizes(program.cost, rows) <= appetite_.brief_cost;
  }

  int devices() const { return devices_.size(); }
  Backend& backend(int device) const { return devices_[device]->backend; }
  // These are over all devices.
  int lanes() const { return devices() * appetite_.lanes; }
  int busy_lanes() ABSL_LOCKS_EXCLUDED(mutex_);
  PlanCache::Counts plan_counts() const;

 private:
  using Lock = std::unique_lock<Mutex>;
  // The batches that one lane runs together.
  using Dispatches = absl::InlinedVector<Scheduler::Dispatch, 8>;

  struct Device {
    Device(Backend& backend, PlanCache::Options options)
        : backend(backend), plans(backend, options) {}

    Backend& backend;
    PlanCache plans;
    // Guarded by the batcher's mutex. The one that was used last is at the back.
    std::vector<std::unique_ptr<Lane>> free_lanes;
    // Also guarded. The added lanes that no paused row needs at present.
    int spare_lanes = 0;
  };

  Batcher(std::vector<std::unique_ptr<Device>> devices, Options options);

  void Add(std::unique_ptr<Scheduler::Ticket> ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drive() ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs batches of up to `max_cost` for a while, unlocks, and answers the jobs that have ended.
  void Serve(Lock& lock, std::int64_t max_cost);
  // Adds the brief batches that can share a lane with the one that is there.
  void Gather(Dispatches& dispatches, Clock::time_point now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes a free lane, unlocks, runs the batches, and locks again. Does not keep the jobs that have
  // `ended` waiting for a long batch.
  void Run(Dispatches& dispatches, Lock& lock, Scheduler::Tickets& ended);
  absl::Status RunOnLane(Lane& lane, absl::Span<const Scheduler::Dispatch> dispatches,
                         WorkerPool* couriers);
  // Pauses the calling driver's long row until its next turn.
  void AwaitTurn(const Scheduler::Dispatch& dispatch) ABSL_LOCKS_EXCLUDED(mutex_);
  // Adds a lane and a driver. False if the machine has no room for them.
  bool AddSpareLane(Device& device) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes the paused rows whose turn has come.
  void ResumeRows() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has a planner build the plans. It gives up on a queue's `first` once nobody waits for them.
  void Plan(Scheduler::Queue& queue, int device, bool first);
  // After a failure: whether the device is lost.
  bool CheckDevice(int device);

  bool NeedsDriver() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if none is needed, or one is on its way.
  Parking::Wakeup WakeDriver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Unlocks, wakes a driver if one is needed, and has the couriers answer the jobs that have ended.
  void Release(Lock& lock);
  // Has the couriers answer the jobs, but for a last few if this thread is `idle`.
  void Answer(Scheduler::Tickets tickets, bool idle);

  const std::vector<std::unique_ptr<Device>> devices_;
  const Options options_;
  const Backend::Appetite appetite_;
  std::atomic<bool> lost_ = false;

  Mutex mutex_;
  Parking idle_drivers_ ABSL_GUARDED_BY(mutex_);
  bool waking_ ABSL_GUARDED_BY(mutex_) = false;
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  // Where the drivers of the paused rows sleep.
  absl::flat_hash_map<const Scheduler::Dispatch*, Parking*> paused_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // The threads that have deferred brief batches to their Burst, or are running them.
  std::atomic<int> borrowers_ = 0;

  WorkerPool couriers_;
  WorkerPool planners_;
  std::vector<std::thread> drivers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_BATCHER_H_
