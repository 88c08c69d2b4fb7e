#ifndef SPECTRAD_KERNELS_BACKEND_RESULT_POOL_H_
#define SPECTRAD_KERNELS_BACKEND_RESULT_POOL_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/container/btree_map.h"
#include "kernels/threads/mutex.h"

namespace spectrad {

// Host memory for results, aligned as by malloc. It may outlive whatever gave it.
using ResultBytes = std::unique_ptr<std::byte, void (*)(void*)>;

// Null if there is no memory.
inline ResultBytes ResultFromHeap(std::int64_t bytes) {
  return {static_cast<std::byte*>(std::malloc(bytes)), std::free};
}

// Lends out parts of one block of memory, such as the pinned block that a GPU writes responses to.
// The pool lives until its last part is freed. Thread-safe.
class ResultPool : public std::enable_shared_from_this<ResultPool> {
 public:
  // Must be owned by a shared_ptr.
  ResultPool(std::shared_ptr<std::byte> block, std::int64_t bytes)
      : block_(std::move(block)), free_{{0, bytes}} {}

  // Null if no free part is large enough.
  ResultBytes Allocate(std::int64_t bytes);

 private:
  struct Header;

  static void Free(void* part);

  const std::shared_ptr<std::byte> block_;
  Mutex mutex_;
  // From the start of each free part to its end. No two touch.
  absl::btree_map<std::int64_t, std::int64_t> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_BACKEND_RESULT_POOL_H_
