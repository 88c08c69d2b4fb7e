#ifndef SPECTRAD_KERNELS_BACKEND_PLAN_CACHE_H_
#define SPECTRAD_KERNELS_BACKEND_PLAN_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {

// The plans of one back end that were used last. An evicted plan lives on while somebody holds it,
// and is then destroyed on a thread of the cache's, since that can wait for a planner. The cache
// must outlive its plans. Thread-safe.
class PlanCache {
 public:
  struct Options {
    int max_plans = 256;
    // By Backend::PlanBytes(). A plan above this is not kept.
    std::int64_t max_bytes = std::int64_t{2} << 30;
  };

  struct Counts {
    std::int64_t hits = 0;
    std::int64_t misses = 0;
    std::int64_t evictions = 0;
    // Of the plans that are kept now.
    std::int64_t bytes = 0;
  };

  PlanCache(Backend& backend, Options options) : backend_(backend), options_(options) {}

  // The program's plans if all are there. Never plans.
  std::optional<Plans> Find(const Program& program) ABSL_LOCKS_EXCLUDED(mutex_);

  // The program's plans, building those that are missing. Asks `wanted()` before each, and if that
  // is false returns CANCELLED without looking at the program again. If memory runs out for a plan,
  // drops all the others and tries once more.
  absl::StatusOr<Plans> Build(
      const Program& program, absl::FunctionRef<bool()> wanted = [] { return true; })
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::shared_ptr<Plan>> Build(const PlanKey& key) ABSL_LOCKS_EXCLUDED(mutex_);

  Counts counts() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    PlanKey key;
    std::shared_ptr<Plan> plan;
  };

  std::shared_ptr<Plan> Find(const PlanKey& key) ABSL_LOCKS_EXCLUDED(mutex_);
  void Keep(const PlanKey& key, std::shared_ptr<Plan> plan) ABSL_LOCKS_EXCLUDED(mutex_);
  void EvictDownTo(int plans) ABSL_LOCKS_EXCLUDED(mutex_);

  Backend& backend_;
  const Options options_;
  WorkerPool reaper_{1};
  mutable Mutex mutex_;
  // The most recently used first.
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<PlanKey, std::list<Entry>::iterator> index_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_BACKEND_PLAN_CACHE_H_
