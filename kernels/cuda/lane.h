#ifndef SPECTRAD_KERNELS_CUDA_LANE_H_
#define SPECTRAD_KERNELS_CUDA_LANE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/workspace.h"

namespace spectrad::cuda {

// About a millisecond of work.
inline constexpr std::int64_t kMaxBatchCost = 1'000'000'000;

// A lane borrows a workspace for each run. A row that is too large for that, or that may have to
// take turns, has device memory of its own, and passes through the staging in chunks.
absl::StatusOr<std::unique_ptr<Lane>> NewLane(Gpu& gpu, Workspaces& workspaces);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_LANE_H_
