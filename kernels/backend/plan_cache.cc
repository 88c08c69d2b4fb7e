#include "kernels/backend/plan_cache.h"

#include <future>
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

absl::StatusOr<Plans> PlanCache::Build(const Program& program, absl::FunctionRef<bool()> wanted) {
  Plans plans(program.primitives.size());
  for (const PlanKey& key : program.plan_keys()) {
    if (!wanted()) return absl::CancelledError("nobody waits for the plans");
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan, Build(key));
    for (int i = 0; i < plans.size(); ++i) {
      const PlanKey* own = PlanOf(program.primitives[i]);
      if (own != nullptr && *own == key) plans[i] = plan;
    }
  }
  return plans;
}

absl::StatusOr<std::shared_ptr<Plan>> PlanCache::Build(const PlanKey& key) {
  if (std::shared_ptr<Plan> plan = Find(key)) return plan;
  {
    const Lock lock(mutex_);
    ++counts_.misses;
  }
  absl::StatusOr<std::shared_ptr<Plan>> built = backend_.NewPlan(key);
  if (absl::IsUnavailable(built.status())) {
    EvictDownTo(0);
    std::promise<void> reaped;
    const std::future<void> room = reaped.get_future();
    reaper_.Post([reaped = std::move(reaped)]() mutable { reaped.set_value(); });
    room.wait();
    built = backend_.NewPlan(key);
  }
  if (!built.ok()) return built.status();
  Plan* const address = built->get();
  std::shared_ptr<Plan> plan(address, [this, owner = *std::move(built)](Plan*) mutable {
    reaper_.Post([owner = std::move(owner)] {});
  });
  if (backend_.PlanBytes(key) <= options_.max_bytes) {
    Keep(key, plan);
    EvictDownTo(options_.max_plans);
  }
  return plan;
}

PlanCache::Counts PlanCache::counts() const {
  const Lock lock(mutex_);
  return counts_;
}

std::shared_ptr<Plan> PlanCache::Find(const PlanKey& key) {
  const Lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  ++counts_.hits;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->plan;
}

void PlanCache::Keep(const PlanKey& key, std::shared_ptr<Plan> plan) {
  const Lock lock(mutex_);
  if (index_.contains(key)) return;
  entries_.push_front({key, std::move(plan)});
  index_[key] = entries_.begin();
  counts_.bytes += backend_.PlanBytes(key);
}

void PlanCache::EvictDownTo(int plans) {
  const Lock lock(mutex_);
  while (entries_.size() > plans || counts_.bytes > options_.max_bytes) {
    counts_.bytes -= backend_.PlanBytes(entries_.back().key);
    index_.erase(entries_.back().key);
    entries_.pop_back();
    ++counts_.evictions;
  }
}

}  // namespace spectrad
