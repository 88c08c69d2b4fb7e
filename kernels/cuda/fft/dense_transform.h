// Makes any transform from a ComplexPlan, with our own passes around it for a real side, a scale
// and numbers that are out of range.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_DENSE_TRANSFORM_H_
#define SPECTRAD_KERNELS_CUDA_FFT_DENSE_TRANSFORM_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/fft/complex_plan.h"

namespace spectrad::cuda {

// The key of the ComplexPlan that does the work of `key`.
PlanKey ComplexKeyFor(const PlanKey& key);

// The most transforms in one call of EnqueueDense(): a power of two.
std::int64_t TileCount(const PlanKey& key);

// The room that a source or target of `bytes` needs, since plans round their count up.
std::int64_t WithSpareRows(std::int64_t bytes);

// Transforms in one direction, without edges.
struct DenseTransforms {
  PlanKey key;
  double scale;
  // As in Transform.
  bool in_range;
  std::int64_t count;
};

std::int64_t DenseScratchBytes(const Gpu& gpu, const DenseTransforms& transforms);

absl::Status EnqueueDense(const DenseTransforms& transforms, ComplexPlan& plan,
                          const std::byte* source, std::byte* target, std::byte* scratch,
                          const StreamAndWorkArea& place);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_DENSE_TRANSFORM_H_
