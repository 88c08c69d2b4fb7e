#ifndef SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_
#define SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "kernels/tensor/shape.h"

namespace spectrad::cpu {

inline constexpr std::int64_t kAlignment = 64;

constexpr std::int64_t Aligned(std::int64_t bytes) { return RoundUpSize(bytes, kAlignment); }

struct FreeBytes {
  void operator()(std::byte* bytes) const { std::free(bytes); }
};

// Uninitialised memory that starts on a cache line.
using AlignedBytes = std::unique_ptr<std::byte, FreeBytes>;

// Null if the memory is not there.
inline AlignedBytes AllocateAligned(std::int64_t bytes) {
  return AlignedBytes(static_cast<std::byte*>(std::aligned_alloc(kAlignment, Aligned(bytes + 1))));
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_
