#ifndef SPECTRAD_KERNELS_CPU_FFT_FOOTPRINT_H_
#define SPECTRAD_KERNELS_CPU_FFT_FOOTPRINT_H_

#include <algorithm>
#include <cstdint>

#include "kernels/tensor/sizes.h"

namespace spectrad::cpu {

// The memory that one transform needs besides its input and output, in bytes.
struct Footprint {
  // Kept in the plan.
  std::int64_t tables = 0;
  // Allocated while it runs: once, and by each thread that works on it.
  std::int64_t scratch = 0;
  std::int64_t per_thread = 0;

  // For this transform and another, one after the other.
  Footprint Then(const Footprint& other) const {
    return {AddSizes(tables, other.tables), std::max(scratch, other.scratch),
            std::max(per_thread, other.per_thread)};
  }
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_FOOTPRINT_H_
