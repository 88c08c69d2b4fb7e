#ifndef SPECTRAD_TESTS_BENCH_BATCHING_LENDING_BACKEND_H_
#define SPECTRAD_TESTS_BENCH_BATCHING_LENDING_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/backend/plan_cache.h"

namespace spectrad {

// A back end with other limits, whose lanes and plans are on loan. A batcher on it starts at
// once and warm, since pinning memory and planning are already done.
class LendingBackend final : public Backend {
 public:
  // The arguments must outlive it. It lends each lane once.
  LendingBackend(const Backend& backend, const std::vector<std::unique_ptr<Lane>>& lanes,
                 PlanCache& plans, const BatchLimits& limits)
      : backend_(backend), lanes_(lanes), plans_(plans), limits_(limits) {}

  const Device& device() const override { return backend_.device(); }
  BatchLimits batch_limits() const override { return limits_; }
  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    return backend_.WorkingBytes(program, rows);
  }
  std::int64_t PlanBytes(const PlanKey& key) const override { return backend_.PlanBytes(key); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return std::make_unique<LentLane>(*lanes_.at(lent_++));
  }
  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    return plans_.Build(key);
  }

 private:
  class LentLane final : public Lane {
   public:
    explicit LentLane(Lane& lane) : lane_(lane) {}
    absl::Status Run(const Program& program, const Plans& plans, Batch& batch) override {
      return lane_.Run(program, plans, batch);
    }

   private:
    Lane& lane_;
  };

  const Backend& backend_;
  const std::vector<std::unique_ptr<Lane>>& lanes_;
  PlanCache& plans_;
  const BatchLimits limits_;
  std::size_t lent_ = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_BENCH_BATCHING_LENDING_BACKEND_H_
