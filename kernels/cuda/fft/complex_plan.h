#ifndef SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/runtime.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

// The most data in one launch of a cuFFT plan, unless a single transform has more. It bounds
// scratch and work areas, and keeps a real transform's passes within the L2 cache.
inline constexpr std::int64_t kTileBytes = std::int64_t{8} << 20;

// Dense, unscaled complex transforms of one shape in any number, each with the bits that it has
// alone. Thread-safe.
class ComplexPlan {
 public:
  virtual ~ComplexPlan() = default;

  // `count` is at most a tile's. It is rounded up to a power of two: both buffers must have room
  // for that, and what lies there beyond `count` does not matter. Only a ChirpPlan needs `scratch`.
  virtual absl::Status Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                               std::byte* scratch, const StreamAndWorkArea& place) = 0;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_
