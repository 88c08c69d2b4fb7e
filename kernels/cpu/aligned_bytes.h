#ifndef SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_
#define SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "kernels/tensor/shape.h"

namespace spectrad::cpu {

inline constexpr std::int64_t kAlignment = 64;

constexpr std::int64_t Aligned(std::int64_t bytes) { return RoundUpSize(bytes, kAlignment); }

struct FreeBytes {
  // From the start of the allocation to the aligned address.
  std::int64_t skipped = 0;
  void operator()(std::byte* bytes) const { std::free(bytes - skipped); }
};

// Uninitialised memory that starts on a cache line.
using AlignedBytes = std::unique_ptr<std::byte, FreeBytes>;

// Null if the memory is not there.
inline AlignedBytes AllocateAligned(std::int64_t bytes) {
  // We align it ourselves. The allocator would split off slivers, which keep a freed block from
  // serving the next request of its size, so that a loop could use twice the memory that it holds.
  auto* start = static_cast<std::byte*>(
      std::aligned_alloc(alignof(std::max_align_t), Aligned(AddSizes(bytes, kAlignment))));
  if (start == nullptr) return nullptr;
  const auto distance_to = [&](std::uintptr_t multiple) -> std::int64_t {
    return -reinterpret_cast<std::uintptr_t>(start) % multiple;
  };
  // Memory of this size comes fresh from the kernel. In small pages, a GiB takes a tenth of a
  // second to give back, and longer to touch.
  if (bytes >= std::int64_t{32} << 20) {
    madvise(start + distance_to(4096), bytes - distance_to(4096), MADV_HUGEPAGE);
  }
  return AlignedBytes(start + distance_to(kAlignment), {distance_to(kAlignment)});
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_ALIGNED_BYTES_H_
