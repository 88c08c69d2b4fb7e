// The Transform primitive.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_
#define SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/cuda/fft/complex_plan.h"
#include "kernels/cuda/fft/pass_plan.h"

namespace spectrad::cuda {

// The GPU's Plan. It runs a Transform by passes of the block kernel if the shape has any. Otherwise
// it copies the input to dense memory unless it lies so, runs a ComplexPlan, and copies the output.
// Thread-safe.
class TransformPlan final : public Plan {
 public:
  // Runs the transforms of the scope, whose scratch has TransformScratchBytes(). `transform` has
  // this plan's key, or only its way there. `shared` is as for PassPlan::Enqueue().
  absl::Status Enqueue(const Transform& transform, block::Scope scope,
                       const StreamAndWorkArea& place, block::SharedLaunch* shared = nullptr) const;

  // Null without passes.
  const PassPlan* passes() const { return passes_.get(); }
  // For EnqueueCopy(). Not for a transform that fits a block.
  const block::LinePlan& copies() const { return *copies_; }

 private:
  friend class Planner;
  struct Scratch;

  explicit TransformPlan(const Gpu& gpu) : gpu_(gpu) {}

  absl::Status EnqueueOneWay(const Transform& transform, ComplexPlan* dense,
                             const block::Scope& scope, const Scratch& at,
                             const StreamAndWorkArea& place) const;

  friend std::int64_t TransformScratchBytes(const Gpu&, const Transform&, std::int64_t);

  const Gpu& gpu_;
  std::unique_ptr<PassPlan> passes_;
  // Otherwise these, the second only for a way back.
  std::shared_ptr<ComplexPlan> forth_;
  std::shared_ptr<ComplexPlan> back_;
  std::unique_ptr<block::LinePlan> copies_;
};

// Whether one block takes a whole transform.
bool FitsBlock(const Gpu& gpu, const PlanKey& key);

// How many transforms a lane starts before it waits.
std::int64_t TransformsPerPart(const PlanKey& key);

// For `count` transforms, in place of the transform's own.
std::int64_t TransformScratchBytes(const Gpu& gpu, const Transform& transform, std::int64_t count);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_
