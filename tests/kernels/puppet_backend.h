#ifndef SPECTRAD_TESTS_KERNELS_PUPPET_BACKEND_H_
#define SPECTRAD_TESTS_KERNELS_PUPPET_BACKEND_H_

#include <atomic>
#include <functional>
#include <memory>

#include "kernels/program/backend.h"

namespace spectrad {

// A back end that does what a test tells it to. A plan takes a byte a point.
class PuppetBackend final : public Backend {
 public:
  Device puppet_device = {"puppet", "puppet", std::int64_t{1} << 40};
  Appetite puppet_appetite = {2, 1, 1 << 20, 1 << 30, 1 << 30};
  std::function<absl::Status(const Program&, Batch&)> run;
  std::function<absl::Status(const PlanKey&)> plan = [](const PlanKey&) {
    return absl::OkStatus();
  };
  std::function<void()> destroying_plan = [] {};
  absl::Status health;
  std::atomic<int> plans_built = 0;

  const Device& device() const override { return puppet_device; }
  Appetite appetite() const override { return puppet_appetite; }
  absl::Status Health() override { return health; }
  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    return program.bytes() * rows;
  }
  std::int64_t PlanBytes(const PlanKey& key) const override { return key.points(); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return std::make_unique<PuppetLane>(*this);
  }

  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    if (absl::Status status = plan(key); !status.ok()) return status;
    ++plans_built;
    return std::shared_ptr<Plan>(new Plan, [this](Plan* built) {
      destroying_plan();
      delete built;
    });
  }

 private:
  struct PuppetLane final : Lane {
    explicit PuppetLane(PuppetBackend& backend) : backend(backend) {}
    absl::Status Run(const Program& program, const Plans& /*plans*/, Batch& batch) override {
      return backend.run(program, batch);
    }
    PuppetBackend& backend;
  };
};

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_PUPPET_BACKEND_H_
