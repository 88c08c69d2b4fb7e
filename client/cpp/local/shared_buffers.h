#ifndef SPECTRAD_CLIENT_CPP_LOCAL_SHARED_BUFFERS_H_
#define SPECTRAD_CLIENT_CPP_LOCAL_SHARED_BUFFERS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "client/cpp/local/local_socket.h"
#include "client/cpp/memory.h"

namespace spectrad::client_internal {

// The buffers that one session shares with its server. Each is freed there when its last owner
// goes, and stays mapped here until then, whatever becomes of the session. Thread-safe.
//
// If the server has no room, the attempt says `short_of_memory`.
class SharedBuffers {
 public:
  explicit SharedBuffers(std::shared_ptr<LocalSocket> socket) : socket_(std::move(socket)) {}

  // At least `bytes`, through which one call's tensors are copied. They are reused.
  Attempt ForStaging(std::int64_t bytes, const Deadline& deadline, Memory& memory);
  // Exactly `bytes`, which Find() knows from then on.
  Attempt ForTensor(std::int64_t bytes, const Deadline& deadline, Memory& memory);

  // Where `bytes` lie, if that is within a buffer of ForTensor().
  std::optional<frames::Place> Find(std::span<const std::byte> bytes);

 private:
  struct TensorBuffer {
    std::size_t size;
    std::uint64_t number;
    std::weak_ptr<void> owner;
  };

  Attempt Create(std::int64_t bytes, const Deadline& deadline, Memory& memory);
  Attempt AskFor(const frames::Place& place, const Deadline& deadline, Descriptor& descriptor);

  const std::shared_ptr<LocalSocket> socket_;
  const std::shared_ptr<MemoryCache> staging_ = std::make_shared<MemoryCache>();
  std::atomic<std::uint64_t> last_number_ = 0;

  // The server hands out one descriptor at a time. This also guards the three below.
  std::timed_mutex asking_;
  // For a moment after a refusal, a buffer of that size or more is not asked for.
  Attempt refusal_;
  std::uint64_t refused_bytes_ = 0;
  absl::Time refused_until_ = absl::InfinitePast();

  Mutex mutex_;
  std::map<std::uintptr_t, TensorBuffer> tensors_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_LOCAL_SHARED_BUFFERS_H_
