#include "kernels/cuda/fft/copy_task.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"

namespace spectrad::cuda {
namespace {

constexpr int kCopiedPoints = 1024;

}  // namespace

absl::StatusOr<block::LinePlan> NewCopyPlan(Gpu& gpu, bool double_precision) {
  const PlanKey key = {.double_precision = double_precision, .lengths = {1, 1, kCopiedPoints}};
  const auto layout = block::LineLayout::For(key, gpu.shared_bytes());
  if (!layout) return absl::InternalError("the GPU has too little shared memory");
  return block::LinePlan::Create(gpu, *layout);
}

std::int64_t CopyScratchBytes(std::int64_t points) {
  return CeilDiv(points, kCopiedPoints) * sizeof(double);
}

absl::Status EnqueueCopy(const Gpu& gpu, const block::LinePlan& plan, block::Scope scope, Edge from,
                         std::int64_t points, Edge to, std::optional<FoldKind> fold,
                         std::int64_t free, cudaStream_t stream) {
  scope.lines_per_transform = CeilDiv(points, kCopiedPoints);
  for (Edge* edge : {&from, &to}) edge->bounds.end = std::min(edge->bounds.end, points);
  block::TaskBuilder task(gpu, plan, scope);
  const block::Transfer transfer = {block::Side::kSignal, {.outer_step = kCopiedPoints}};
  task.Load(transfer, from);
  if (!fold) {
    task.Store(transfer, to);
    return task.Launch(stream);
  }
  const Runs partials = scope.InScratch(free, to.runs.dtype, scope.lines_per_transform);
  task.FoldOut(transfer, to, *fold);
  task.StoreExtremes(partials, *fold);
  ABSL_RETURN_IF_ERROR(task.Launch(stream));
  return EnqueueFoldOfPartials(gpu, plan, scope, partials, to.runs, *fold, stream);
}

absl::Status EnqueueFoldOfPartials(const Gpu& gpu, const block::LinePlan& plan, block::Scope scope,
                                   const Runs& partials, const Runs& target, FoldKind fold,
                                   cudaStream_t stream) {
  const int count = std::exchange(scope.lines_per_transform, 1);
  block::TaskBuilder task(gpu, plan, scope);
  task.FoldRuns(partials, count, fold);
  task.StoreExtremes(target, fold);
  return task.Launch(stream);
}

}  // namespace spectrad::cuda
