#ifndef SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/cuda/runtime.h"

namespace spectrad::cuda {

// The most data in one launch of a plan, unless a single transform has more. It bounds scratch and
// work areas, and keeps a real transform's passes within the L2 cache.
inline constexpr std::int64_t kTileBytes = std::int64_t{8} << 20;

// Complex transforms of one shape in any number, each with the bits that it has alone. Thread-safe.
class ComplexPlan : public Plan {
 public:
  // The transforms in a tile: a power of two.
  static std::int64_t TileCount(const PlanKey& key) {
    // cuFFT needs a work area of up to eight times the data for a length with a large prime factor.
    const std::int64_t tile_bytes = key.smooth() ? kTileBytes : kTileBytes / 2;
    return std::bit_floor<std::uint64_t>(std::max<std::int64_t>(1, tile_bytes / key.input_bytes()));
  }

  // `count` is at most a tile's. It is rounded up to a power of two: both buffers must have room
  // for that, and what lies there beyond `count` does not matter.
  virtual absl::Status Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                               const StreamAndWorkArea& place) = 0;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_COMPLEX_PLAN_H_
