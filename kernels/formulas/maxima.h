// Lets the calls of one pass agree on a number, whatever their order: one pass clears it, and the
// next raises it.

#ifndef SPECTRAD_KERNELS_FORMULAS_MAXIMA_H_
#define SPECTRAD_KERNELS_FORMULAS_MAXIMA_H_

#include <atomic>
#include <cstdint>

#include "kernels/tensor/element.h"

namespace spectrad {

struct ClearBody {
  std::int32_t* numbers;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const { numbers[i] = 0; }
};

SPECTRAD_HOST_DEVICE void RaiseTo(std::int32_t& number, std::int32_t least) {
#ifdef __CUDA_ARCH__
  atomicMax(&number, least);
#else
  const std::atomic_ref shared(number);
  std::int32_t seen = shared.load(std::memory_order_relaxed);
  while (seen < least && !shared.compare_exchange_weak(seen, least, std::memory_order_relaxed)) {
  }
#endif
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_MAXIMA_H_
