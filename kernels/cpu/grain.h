#ifndef SPECTRAD_KERNELS_CPU_GRAIN_H_
#define SPECTRAD_KERNELS_CPU_GRAIN_H_

#include <algorithm>
#include <cstdint>

namespace spectrad::cpu {

// The most work, in the unit of a primitive's Cost(), that stays on one thread: about half a
// millisecond.
inline constexpr std::int64_t kSerialCost = std::int64_t{4} << 20;

// The grain of a parallel loop over items of this cost.
constexpr std::int64_t GrainFor(std::int64_t item_cost) {
  return std::max<std::int64_t>(1, kSerialCost / std::max<std::int64_t>(1, item_cost));
}

// The same for the parts of a transform that is worth waking threads for, each of `points` points.
// It is finer, so that even the shortest such transform has work for many threads.
constexpr std::int64_t FftGrainFor(std::int64_t points) {
  return std::max<std::int64_t>(1, (1 << 14) / points);
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_GRAIN_H_
