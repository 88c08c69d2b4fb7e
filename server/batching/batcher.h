#ifndef SPECTRAD_SERVER_BATCHING_BATCHER_H_
#define SPECTRAD_SERVER_BATCHING_BATCHER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/threads/sleeping_threads.h"
#include "server/batching/answers.h"
#include "server/batching/device_set.h"

namespace spectrad {

// Gathers concurrent jobs that have the same program into batches, and runs them on its devices'
// lanes. There is no timer: a job waits only for its plans, or behind work that is running.
//
//   batcher.Submit({.program = program, .rows = 4, .done = [](const Outcome& outcome) { ... }});
//
// The Scheduler decides what runs next, and this class gives it a lock and threads: one *driver*
// for each lane. But waking a driver takes longer than a brief batch does, so a thread with brief
// jobs can call RunHere() and drive a lane itself.
//
// Thread-safe. Each job's `done` is called exactly once, on any thread.
class Batcher {
 public:
  struct Options {
    // For each device.
    PlanCache::Options plans = {};
    // The threads that share large copies with the lanes, and answer jobs.
    int copy_threads = 2;
    // After this is called, jobs get UNAVAILABLE.
    DeviceSet::OnLost on_device_lost = {};
    AroundAnswers around_answers = [](absl::FunctionRef<void()> answer) { answer(); };
  };

  // The back ends must be of one kind, and outlive the batcher.
  static absl::StatusOr<std::unique_ptr<Batcher>> Create(absl::Span<Backend* const> backends,
                                                         const Options& options);

  // Waits until every job is done.
  ~Batcher();

  // Queues the job for the drivers, and returns at once.
  void Submit(Job job) ABSL_LOCKS_EXCLUDED(mutex_);

  // Which batches a thread runs in RunHere(). One that is not full may take about a millisecond.
  enum class Batches { kBrief, kAnyNotFull };
  // Queues the jobs together. Then takes one turn at a lane on this thread, and answers the jobs
  // that have ended, which may be other threads' too. The drivers get what is left.
  void RunHere(std::vector<Job> jobs, Batches batches = Batches::kBrief)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether a job is small enough to gain from RunHere().
  bool IsBrief(const Job& job) const {
    return MultiplySizes(job.program->cost, job.rows) <= limits_.brief_cost;
  }

  // Builds these plans on each device in the background, one after another.
  void Warm(std::vector<PlanKey> keys);

  const DeviceSet& devices() const { return devices_; }
  // These are over all devices.
  int lanes() const { return devices_.count() * limits_.lanes; }
  int busy_lanes() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // The batches that one lane runs together.
  using Dispatches = absl::InlinedVector<Scheduler::Dispatch, 8>;

  // The lanes of one device. A long row keeps its driver and its lane while it waits for its next
  // turn, so the batcher adds one of each in their place.
  struct Lanes {
    // The one that was used last is at the back.
    std::vector<std::unique_ptr<Lane>> free;
    // How many of the added lanes no paused row needs at present.
    int spare = 0;
  };

  Batcher(absl::Span<Backend* const> backends, std::vector<Lanes> lanes, const Options& options);

  void Add(std::unique_ptr<Scheduler::QueuedJob> queued) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The body of a driver.
  void Drive() ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs the next batch if it is within `max_cost`, with the brief ones that can share its lane. A
  // driver goes on until a job has ended. Then unlocks, and answers the jobs that have ended.
  void Serve(std::int64_t max_cost) ABSL_UNLOCK_FUNCTION(mutex_);
  // Adds the brief batches that can share a lane with the one in `dispatches`.
  void AddBriefBatches(Dispatches& dispatches, Clock::time_point now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes a free lane, and runs the batches with the mutex unlocked. Before a long batch, it has
  // the jobs that have `ended` answered.
  void Run(Dispatches& dispatches, Scheduler::QueuedJobs& ended)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Pauses the calling driver's long row until its next turn.
  void AwaitTurn(const Scheduler::Dispatch& dispatch) ABSL_LOCKS_EXCLUDED(mutex_);
  // Adds a lane and a driver. False if the machine has no room for them.
  bool AddSpareLane(int device) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes the paused rows whose turn has come.
  void ResumeRows() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has a planner thread build the queue's plans. If they are its `first`, the planner gives up
  // once no job waits for them.
  void Plan(Scheduler::Queue& queue, int device, bool first);

  bool NeedsDriver() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if no driver is needed, or one is already waking.
  SleepingThreads::Wakeup WakeDriver() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Unlocks, wakes a driver if one is needed, and has the jobs that have ended answered.
  void UnlockAndAnswer() ABSL_UNLOCK_FUNCTION(mutex_);

  DeviceSet devices_;
  const AroundAnswers around_answers_;
  const Backend::BatchLimits limits_;

  Mutex mutex_;
  std::vector<Lanes> lanes_ ABSL_GUARDED_BY(mutex_);
  SleepingThreads idle_drivers_ ABSL_GUARDED_BY(mutex_);
  bool waking_ ABSL_GUARDED_BY(mutex_) = false;
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  // Where the drivers of the paused rows sleep.
  absl::flat_hash_map<const Scheduler::Dispatch*, SleepingThreads*> paused_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<int> threads_in_run_here_ = 0;

  WorkerPool copy_pool_;
  WorkerPool planners_;
  std::vector<std::thread> drivers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_BATCHER_H_
