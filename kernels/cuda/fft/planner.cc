#include "kernels/cuda/fft/planner.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/checked_plan.h"
#include "kernels/cuda/fft/chirp_plan.h"
#include "kernels/cuda/fft/copy_task.h"
#include "kernels/cuda/fft/dense_transform.h"

namespace spectrad::cuda {

absl::StatusOr<std::shared_ptr<TransformPlan>> Planner::NewPlan(const PlanKey& key) {
  std::shared_ptr<TransformPlan> plan(new TransformPlan(gpu_));
  const PassLayouts layouts = PassLayouts::For(key, gpu_.shared_bytes(), /*best=*/true);
  if (layouts.passes.size() != 1) {
    ABSL_ASSIGN_OR_RETURN(block::LinePlan copies, NewCopyPlan(gpu_, key.double_precision));
    plan->copies_ = std::make_unique<block::LinePlan>(std::move(copies));
  }
  if (!layouts.passes.empty()) {
    ABSL_ASSIGN_OR_RETURN(plan->passes_, PassPlan::Create(gpu_, key, layouts));
    return plan;
  }
  ABSL_ASSIGN_OR_RETURN(plan->forth_, NewComplexPlan(ComplexKeyFor(key)));
  if (key.and_back) {
    ABSL_ASSIGN_OR_RETURN(plan->back_, NewComplexPlan(ComplexKeyFor(key.Last())));
  }
  return plan;
}

std::int64_t Planner::TableBytes(const PlanKey& key) const {
  const PassLayouts layouts = PassLayouts::For(key, gpu_.shared_bytes(), /*best=*/false);
  if (!layouts.passes.empty()) return PassPlan::TableBytes(key, layouts);
  const PlanKey complex = ComplexKeyFor(key);
  const int ways = key.and_back ? 2 : 1;
  if (!ChirpPlan::Takes(complex)) return MultiplySizes(ways, complex.table_bytes());
  const PlanKey convolution = ChirpPlan::ConvolutionKey(complex);
  const bool by_passes =
      !PassLayouts::For(convolution, gpu_.shared_bytes(), /*best=*/false).passes.empty();
  return ways * ChirpPlan::TableBytes(complex) + (by_passes ? TableBytes(convolution) : 0);
}

std::int64_t Planner::WorkAreaBytes(const PlanKey& key) const {
  if (!PassLayouts::For(key, gpu_.shared_bytes(), /*best=*/false).passes.empty()) return 0;
  const PlanKey complex = ComplexKeyFor(key);
  if (ChirpPlan::Takes(complex)) return WorkAreaBytes(ChirpPlan::ConvolutionKey(complex));
  // cuFFT pads a length with a large prime factor up to four times, and needs two such buffers.
  return MultiplySizes(complex.input_bytes(), complex.smooth() ? 1 : 8);
}

absl::StatusOr<std::shared_ptr<ComplexPlan>> Planner::NewComplexPlan(const PlanKey& key) {
  if (!ChirpPlan::Takes(key)) return CheckedPlan::Create(gpu_, helper_, threads_, key);
  const PlanKey padded = ChirpPlan::ConvolutionKey(key);
  std::shared_ptr<TransformPlan> convolution;
  {
    const Lock lock(mutex_);
    convolution = convolutions_[padded].lock();
  }
  if (convolution == nullptr) {
    ABSL_ASSIGN_OR_RETURN(convolution, NewPlan(padded));
    const Lock lock(mutex_);
    convolutions_[padded] = convolution;
  }
  return ChirpPlan::Create(gpu_, key, std::move(convolution));
}

}  // namespace spectrad::cuda
