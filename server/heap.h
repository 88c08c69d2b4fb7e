// How much freed memory malloc keeps. Reusing it is quick, since fresh pages cost more than the
// copy that fills them. But each of malloc's arenas holds on to its own peak, and under a flood
// those add up to several budgets.

#ifndef SPECTRAD_SERVER_HEAP_H_
#define SPECTRAD_SERVER_HEAP_H_

#include <malloc.h>

#include <cstdint>

namespace spectrad {

inline void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

// Call it a few times a second, with the growth of resident memory since the server was idle.
inline void KeepHeapNearBudget(std::int64_t grown_bytes, std::int64_t budget_bytes) {
  if (grown_bytes < budget_bytes / 2) KeepFreedMemory();
  if (grown_bytes <= budget_bytes) return;
  // malloc_trim() leaves the top of every arena but the first. Only free() gives that back.
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  malloc_trim(0);
}

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_HEAP_H_
