#ifndef SPECTRAD_KERNELS_CUDA_DIVISOR_H_
#define SPECTRAD_KERNELS_CUDA_DIVISOR_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/tensor/element.h"

namespace spectrad::cuda {

// Divides numbers below kLimit by a multiplication.
struct alignas(8) Divisor {
  static constexpr std::int64_t kLimit = std::int64_t{1} << 31;

  static Divisor Of(std::int64_t given) {
    const std::uint32_t value = std::min(given, std::int64_t{kLimit}),
                        shift = std::bit_width(value - 1);
    const std::uint64_t excess = (std::uint64_t{1} << shift) - value;
    return {static_cast<std::uint32_t>((excess << 32) / value + 1), shift, value};
  }

  SPECTRAD_HOST_DEVICE std::uint32_t Quotient(std::uint32_t x) const {
    return (static_cast<std::uint32_t>(std::uint64_t{x} * multiplier >> 32) + x) >> shift;
  }
  SPECTRAD_HOST_DEVICE std::uint32_t Remainder(std::uint32_t x) const {
    return x - Quotient(x) * value;
  }

  std::uint32_t multiplier = 1;
  std::uint32_t shift = 0;
  std::uint32_t value = 1;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_DIVISOR_H_
