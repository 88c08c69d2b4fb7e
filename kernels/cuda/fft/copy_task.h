// Tasks of the block kernel that transform nothing. They give cuFFT's transforms their edges.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_COPY_TASK_H_
#define SPECTRAD_KERNELS_CUDA_FFT_COPY_TASK_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/cuda/block/task_builder.h"

namespace spectrad::cuda {

// The plan of the lines that a copy goes through.
absl::StatusOr<block::LinePlan> NewCopyPlan(Gpu& gpu, bool double_precision);

// The scratch for each transform of a copy that folds.
std::int64_t CopyScratchBytes(std::int64_t points);

// Takes `points` of each transform of the scope from one edge to the other. With a `fold`, it uses
// the scratch from byte `free` on.
absl::Status EnqueueCopy(const Gpu& gpu, const block::LinePlan& plan, block::Scope scope, Edge from,
                         std::int64_t points, Edge to, std::optional<FoldKind> fold,
                         std::int64_t free, cudaStream_t stream);

// Joins what the lines of each transform have folded. Any plan of that precision will do.
absl::Status EnqueueFoldOfPartials(const Gpu& gpu, const block::LinePlan& plan, block::Scope scope,
                                   const Runs& partials, const Runs& target, FoldKind fold,
                                   cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_COPY_TASK_H_
