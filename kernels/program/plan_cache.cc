#include "kernels/program/plan_cache.h"

#include <utility>

#include "absl/status/status_macros.h"

namespace spectrad {

std::optional<Plans> PlanCache::Find(const Program& program) {
  Plans plans(program.primitives.size());
  for (int i = 0; i < plans.size(); ++i) {
    if (const PlanKey* key = PlanOf(program.primitives[i])) {
      plans[i] = Find(*key);
      if (plans[i] == nullptr) return std::nullopt;
    }
  }
  return plans;
}

absl::StatusOr<Plans> PlanCache::Build(const Program& program) {
  Plans plans(program.primitives.size());
  absl::flat_hash_map<PlanKey, std::shared_ptr<Plan>> built;
  for (int i = 0; i < plans.size(); ++i) {
    if (const PlanKey* key = PlanOf(program.primitives[i])) {
      std::shared_ptr<Plan>& plan = built[*key];
      if (plan == nullptr) {
        ABSL_ASSIGN_OR_RETURN(plan, Build(*key));
      }
      plans[i] = plan;
    }
  }
  return plans;
}

absl::StatusOr<std::shared_ptr<Plan>> PlanCache::Build(const PlanKey& key) {
  if (std::shared_ptr<Plan> plan = Find(key)) return plan;
  absl::StatusOr<std::shared_ptr<Plan>> plan = backend_.NewPlan(key);
  if (!plan.ok()) {
    // cuFFT can report a lack of memory as any error.
    EvictDownTo(0);
    plan = backend_.NewPlan(key);
  }
  if (plan.ok() && backend_.PlanBytes(key) <= options_.max_bytes) {
    Keep(key, *plan);
    EvictDownTo(options_.max_plans);
  }
  return plan;
}

std::shared_ptr<Plan> PlanCache::Find(const PlanKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::Keep(const PlanKey& key, std::shared_ptr<Plan> plan) {
  const std::lock_guard lock(mutex_);
  if (index_.contains(key)) return;
  entries_.push_front({key, std::move(plan)});
  index_[key] = entries_.begin();
  bytes_ += backend_.PlanBytes(key);
}

void PlanCache::EvictDownTo(int plans) {
  std::list<Entry> evicted;  // Destroyed after the lock is released, since that can be slow.
  const std::lock_guard lock(mutex_);
  while (entries_.size() > plans || bytes_ > options_.max_bytes) {
    bytes_ -= backend_.PlanBytes(entries_.back().key);
    index_.erase(entries_.back().key);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
}

}  // namespace spectrad
