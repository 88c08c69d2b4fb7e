// The sizes of the kernels of sweep.cuh, for host code.

#ifndef SPECTRAD_KERNELS_CUDA_SWEEP_H_
#define SPECTRAD_KERNELS_CUDA_SWEEP_H_

#include <algorithm>
#include <cstdint>

#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {

// The most totals that one kernel takes, and the most bytes in each.
inline constexpr int kMaxSweepTotals = 4;
inline constexpr int kSweepTotalBytes = 16;

// The blocks that share a run of n elements.
constexpr int SweepSlices(std::int64_t n) {
  return n < 1 << 16 ? 1 : static_cast<int>(std::min<std::int64_t>(n >> 13, 256));
}

constexpr std::int64_t SweepScratchBytes(std::int64_t runs, std::int64_t n) {
  if (SweepSlices(n) == 1) return 0;
  return MultiplySizes(runs, SweepSlices(n) * kMaxSweepTotals * kSweepTotalBytes);
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SWEEP_H_
