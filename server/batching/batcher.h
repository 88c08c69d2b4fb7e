#ifndef SPECTRAD_SERVER_BATCHING_BATCHER_H_
#define SPECTRAD_SERVER_BATCHING_BATCHER_H_

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "kernels/program/plan_cache.h"
#include "kernels/threads/worker_pool.h"
#include "server/batching/job.h"
#include "server/batching/scheduler.h"

namespace spectrad {

// Gathers concurrent jobs with the same program into batches, and runs them on a back end's lanes.
//
// There is no timer: a job waits only for its plans, or behind work that is running. Thread-safe.
class Batcher {
 public:
  // `backend` must outlive the batcher.
  static absl::StatusOr<std::unique_ptr<Batcher>> Create(Backend& backend);

  // Waits until every job is done.
  ~Batcher();

  // Calls `job.done` exactly once, on another thread.
  void Submit(Job job) ABSL_LOCKS_EXCLUDED(mutex_);

  // Builds these plans in the background, one after another.
  void Warm(std::vector<PlanKey> keys);

 private:
  Batcher(Backend& backend, std::vector<std::unique_ptr<Lane>> lanes);

  void Drive(Lane& lane) ABSL_LOCKS_EXCLUDED(mutex_);
  void Plan(Scheduler::Queue& queue) ABSL_LOCKS_EXCLUDED(mutex_);
  bool NeedsLane() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Unlocks, wakes a lane if one is needed, and has the couriers answer the jobs that have ended.
  // An `idle` lane answers a lone job itself.
  void Release(std::unique_lock<std::mutex>& lock, bool idle = false);

  PlanCache plans_;
  std::mutex mutex_;
  std::condition_variable work_;
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // They share large copies with the lanes, and call `done`.
  WorkerPool couriers_;
  WorkerPool planners_;
  std::vector<std::thread> lanes_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_BATCHER_H_
