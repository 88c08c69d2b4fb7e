#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_BUILT_TASK_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_BUILT_TASK_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"

namespace spectrad::cuda::block {

// A Task and its stages, with what they need of a launch.
struct BuiltTask {
  absl::Span<const std::byte> bytes;
  bool double_precision = false;
  std::uint32_t blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  // As in Geometry.
  int blocks_at_once = 1;
  // The complex numbers in all its lines and rounds, as a measure of its work.
  std::int64_t points = 0;
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_BUILT_TASK_H_
