#ifndef SPECTRAD_TESTS_KERNELS_FAKE_BACKEND_H_
#define SPECTRAD_TESTS_KERNELS_FAKE_BACKEND_H_

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/backend/backend.h"

namespace spectrad {

// A back end that does what a test tells it to. A plan takes a byte a point.
class FakeBackend : public Backend {
 public:
  Device fake_device = {"fake", "fake", std::int64_t{1} << 40};
  BatchLimits limits = {
      .lanes = 2, .max_batch_bytes = 1 << 20, .max_batch_cost = 1 << 30, .launch_cost = 1 << 30};
  std::function<absl::Status(const Program&, Batch&)> run;
  std::function<absl::Status(const PlanKey&)> plan = [](const PlanKey&) {
    return absl::OkStatus();
  };
  std::function<void()> destroying_plan = [] {};
  absl::Status health;
  std::atomic<int> plans_built = 0;

  const Device& device() const override { return fake_device; }
  BatchLimits batch_limits() const override { return limits; }
  absl::Status Health() override { return health; }
  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    return program.bytes() * rows;
  }
  std::int64_t PlanBytes(const PlanKey& key) const override { return key.points(); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return std::make_unique<FakeLane>(*this);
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
  struct FakeLane final : Lane {
    explicit FakeLane(FakeBackend& backend) : backend(backend) {}
    absl::Status Run(const Program& program, const Plans& /*plans*/, Batch& batch) override {
      return backend.run(program, batch);
    }
    FakeBackend& backend;
  };
};

// Runs a program that has no primitives, as a request without steps does.
inline absl::Status CopyInputToOutput(const Program& program, Batch& batch) {
  std::vector<std::byte> bytes(program.inputs[0].bytes * batch.rows());
  batch.Read(0, 0, absl::MakeSpan(bytes));
  batch.Write(0, 0, bytes);
  return absl::OkStatus();
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_FAKE_BACKEND_H_
