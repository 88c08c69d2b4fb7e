#ifndef SPECTRAD_KERNELS_CUDA_LANE_H_
#define SPECTRAD_KERNELS_CUDA_LANE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cuda/runtime.h"
#include "kernels/program/backend.h"

namespace spectrad::cuda {

// A batch whose buffers are within this size runs in the memory that its lane keeps.
inline constexpr std::int64_t kMaxBatchBytes = std::int64_t{8} << 20;

// A stream with its pinned staging, device memory and cuFFT work area. A larger batch takes device
// memory from the GPU's pool, and passes through the staging in chunks.
absl::StatusOr<std::unique_ptr<Lane>> NewLane(Gpu& gpu);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_LANE_H_
