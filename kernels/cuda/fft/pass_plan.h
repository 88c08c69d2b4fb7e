#ifndef SPECTRAD_KERNELS_CUDA_FFT_PASS_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_PASS_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/block/task_builder.h"
#include "kernels/cuda/fft/pass_layout.h"

namespace spectrad::cuda {

// Runs a Transform as one to five launches of the block kernel, with its edges in the first and the
// last. On a way there and back, the two passes in the middle are one. Thread-safe.
class PassPlan {
 public:
  // `layouts` are those of `key`, and have a pass.
  static absl::StatusOr<std::unique_ptr<PassPlan>> Create(Gpu& gpu, const PlanKey& key,
                                                          const PassLayouts& layouts);
  static std::int64_t TableBytes(const PlanKey& key, const PassLayouts& layouts);

  // False if a transform there and back must be run as two.
  static bool CanTurn(const PlanKey& key, const PassLayouts& layouts);

  // For each transform of the scope, if there are several passes.
  static std::int64_t ScratchBytes(const Transform& transform);

  // It uses the scope's scratch from byte `free` on. If `shared` is not null and one task does all,
  // that is left there to be launched.
  absl::Status Enqueue(const Transform& transform, const block::Scope& scope, std::int64_t free,
                       cudaStream_t stream, block::SharedLaunch* shared = nullptr) const;

  const PassLayouts& layouts() const { return layouts_; }
  const block::LinePlan& first_line() const { return lines_[0]; }

 private:
  class Run;

  PassPlan(const Gpu& gpu, PassLayouts layouts) : gpu_(gpu), layouts_(std::move(layouts)) {}

  const Gpu& gpu_;
  const PassLayouts layouts_;
  // One for each pass.
  std::vector<block::LinePlan> lines_;
  // Of the four-step algorithm, laid out as the matrix between its passes.
  std::shared_ptr<std::byte> roots_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_PASS_PLAN_H_
