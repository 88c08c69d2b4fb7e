#ifndef SPECTRAD_KERNELS_PROGRAM_RESULT_POOL_H_
#define SPECTRAD_KERNELS_PROGRAM_RESULT_POOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/container/btree_map.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/recycler.h"

namespace spectrad {

// Host memory for results, aligned as by malloc. It may outlive whatever gave it.
using ResultBytes = std::unique_ptr<std::byte, void (*)(void*)>;

// Null if there is no memory.
inline ResultBytes ResultFromHeap(std::int64_t bytes) {
  return {static_cast<std::byte*>(TakeRecycled(bytes)), GiveRecycled};
}

// Lends out parts of one block of memory. Thread-safe.
class ResultPool : public std::enable_shared_from_this<ResultPool> {
 public:
  // Must be owned by a shared_ptr.
  ResultPool(std::shared_ptr<std::byte> block, std::int64_t bytes)
      : block_(std::move(block)), bytes_(bytes), free_{{0, bytes}} {}

  // Null if no free part is large enough.
  ResultBytes Allocate(std::int64_t bytes);

  bool Holds(const std::byte* address) const {
    return address >= block_.get() && address < block_.get() + bytes_;
  }

 private:
  struct Header;

  static void Free(void* part);

  const std::shared_ptr<std::byte> block_;
  const std::int64_t bytes_;
  Mutex mutex_;
  // From the start of each free part to its end. No two touch.
  absl::btree_map<std::int64_t, std::int64_t> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_RESULT_POOL_H_
