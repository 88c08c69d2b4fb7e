#ifndef SPECTRAD_CLIENT_CPP_MEMORY_H_
#define SPECTRAD_CLIENT_CPP_MEMORY_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// Bytes that stay valid while a copy of `owner` lives.
struct Memory {
  std::span<std::byte> bytes = {};
  std::shared_ptr<void> owner = {};
  // The server's number for it, if it is a shared buffer, and otherwise 0.
  std::uint64_t buffer = 0;
};

// Keeps memory for reuse, since first touching a page costs many times as much as copying it.
// Memory goes once it has lain unused for 4 seconds.
//
// Thread-safe. Make it with std::make_shared. What it has lent may outlive it.
class MemoryCache : public std::enable_shared_from_this<MemoryCache> {
 public:
  // The size to give new memory that must hold `bytes`, so that similar requests can reuse it.
  static std::int64_t SizeFor(std::int64_t bytes);

  ~MemoryCache();

  // Unused memory of at least `bytes`, and not much more.
  std::optional<Memory> Take(std::int64_t bytes);
  // Returns `memory` with an owner that gives it to this cache in the end.
  Memory Lend(Memory memory);
  // Frees what is unused.
  void Clear();

  // Exactly `bytes` of ordinary memory, with any contents.
  absl::StatusOr<Memory> Allocate(std::int64_t bytes);

 private:
  struct Unused {
    Memory memory;
    absl::Time expiry;
  };

  void Put(Memory memory);
  Memory TakeOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FreeExpired();

  Mutex mutex_;
  std::condition_variable_any changed_;
  // The oldest is first.
  std::deque<Unused> unused_ ABSL_GUARDED_BY(mutex_);
  std::int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether `expirer_` is waiting for a time, and so needs no waking.
  bool timing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread expirer_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_MEMORY_H_
