#ifndef SPECTRAD_KERNELS_CPU_GRAIN_H_
#define SPECTRAD_KERNELS_CPU_GRAIN_H_

#include <algorithm>
#include <cstdint>

namespace spectrad::cpu {

// The most work, in the unit of CostOf(), that stays on one thread: about half a millisecond.
inline constexpr std::int64_t kSerialCost = std::int64_t{4} << 20;

// The grain of a parallel loop over items of this cost.
constexpr std::int64_t GrainFor(std::int64_t item_cost) {
  return std::max<std::int64_t>(1, kSerialCost / std::max<std::int64_t>(1, item_cost));
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_GRAIN_H_
