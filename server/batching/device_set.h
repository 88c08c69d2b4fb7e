#ifndef SPECTRAD_SERVER_BATCHING_DEVICE_SET_H_
#define SPECTRAD_SERVER_BATCHING_DEVICE_SET_H_

#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "kernels/backend/plan_cache.h"
#include "server/batching/running_batch.h"

namespace spectrad {

// The batcher's devices, each with its plan cache. It runs batches on them and deals with their
// failures: one job's failure is never another's, and a device that is lost stops all work.
// Thread-safe.
class DeviceSet {
 public:
  using OnLost = std::function<void(const absl::Status&)>;

  // `on_lost`, if given, is called once, on any thread, when a device fails for good.
  DeviceSet(absl::Span<Backend* const> backends, PlanCache::Options each, OnLost on_lost);

  int count() const { return backends_.size(); }
  Backend& backend(int device) const { return *backends_[device]; }
  PlanCache& plans(int device) { return plans_[device]; }
  // Summed over all devices.
  PlanCache::Counts plan_counts() const;

  bool lost() const { return lost_; }
  // Checks the device's health after an error. Returns the error that the jobs should get.
  absl::Status Diagnose(int device, absl::Status error);

  // Runs batches of one device together on its `lane`, and sets the status of each piece. If that
  // fails, each piece is run again by itself. The last two are as in RunningBatch.
  void Run(Lane& lane, absl::Span<Scheduler::Dispatch> dispatches, WorkerPool* copy_pool,
           RunningBatch::AwaitTurnOf await_turn);

 private:
  const std::vector<Backend*> backends_;
  const OnLost on_lost_;
  std::deque<PlanCache> plans_;
  std::atomic<bool> lost_ = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_DEVICE_SET_H_
