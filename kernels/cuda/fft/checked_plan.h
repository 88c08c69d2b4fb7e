#ifndef SPECTRAD_KERNELS_CUDA_FFT_CHECKED_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_CHECKED_PLAN_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cuda/fft/complex_plan.h"
#include "kernels/cuda/fft/cufft_plan.h"
#include "kernels/cuda/fft/plan_helper.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cuda {

// Holds a cuFFT plan for each power of two up to a tile. Only the plan for one transform is built
// at once. A larger one is built on `planners` when it is first wanted, and used only if it gives
// the same bits; until then smaller ones are looped. Thread-safe.
class CheckedPlan final : public ComplexPlan, public std::enable_shared_from_this<CheckedPlan> {
 public:
  // `key` must be of the complex domain.
  static absl::StatusOr<std::shared_ptr<CheckedPlan>> Create(Gpu& gpu, PlanHelper& helper,
                                                             WorkerPool& planners,
                                                             const PlanKey& key);

  absl::Status Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                       std::byte* scratch, const StreamAndWorkArea& place) override;

 private:
  // The plan for 2^i transforms.
  struct Size {
    enum State { kUnasked, kBuilding, kReady, kRejected };
    std::atomic<State> state = kUnasked;
    // Set before the state becomes kReady.
    std::unique_ptr<CufftPlan> plan;
    int failures = 0;
  };

  CheckedPlan(Gpu& gpu, PlanHelper& helper, WorkerPool& planners, const PlanKey& key)
      : gpu_(gpu), helper_(helper), planners_(planners), key_(key) {}

  // The largest ready size up to `wanted`. Asks for the largest that could be.
  int BestSize(int wanted);
  void Build(int size);
  absl::StatusOr<bool> AgreesWithOne(CufftPlan& plan, std::int64_t count);

  Gpu& gpu_;
  PlanHelper& helper_;
  WorkerPool& planners_;
  const PlanKey key_;
  std::array<Size, 21> sizes_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_CHECKED_PLAN_H_
