// The memory that a local client shares with the server: sealed memfds that the server makes.
//
// The client can change or punch out their pages at any time. So only payloads lie in them, and a
// lane copies each byte once, in or out, and computes in memory of its own.

#ifndef SPECTRAD_SERVER_LOCAL_BUFFERS_H_
#define SPECTRAD_SERVER_LOCAL_BUFFERS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "proto/frames.h"
#include "server/core/request.h"
#include "server/port.h"

namespace spectrad {

class SharedBuffer;

// What the buffers of all sessions have in common. It must outlive them.
struct BufferHost {
  Admission& admission;
  // Any device pins for all of them.
  Backend& device;
  // Of the buffers that are mapped.
  std::atomic<int> count = 0;
  std::atomic<std::int64_t> bytes = 0;
  // Pins, unpins and unmaps, which are too slow for a thread that a caller waits for.
  WorkerPool pinner{1};
};

// A part of a buffer, as a request's input or output. It keeps the buffer mapped.
class BufferRegion final : public Region {
 public:
  // `buffer` may be null if `size` is 0.
  BufferRegion(std::shared_ptr<SharedBuffer> buffer, std::int64_t start, std::int64_t size)
      : buffer_(std::move(buffer)), start_(start), size_(size) {}

  std::int64_t size() const override { return size_; }
  void Read(std::int64_t offset, absl::Span<std::byte> to) const override;
  void Write(std::int64_t offset, absl::Span<const std::byte> from) override;
  Place PlaceAt(std::int64_t offset) const override;
  Place PlaceFor(Backend& /*device*/, std::int64_t offset) const override {
    return PlaceAt(offset);
  }

 private:
  std::shared_ptr<SharedBuffer> buffer_;
  std::int64_t start_;
  std::int64_t size_;
};

// One session's buffers, by the numbers that its client chose. No other session can name them. A
// buffer counts in the budget until it has been freed here and no request uses it. Not thread-safe.
class Buffers {
 public:
  Buffers(BufferHost& host, std::shared_ptr<Session> session)
      : host_(host), session_(std::move(session)) {}

  // Makes the buffer `place.buffer`, of `place.size` zeros, and returns its descriptor.
  absl::StatusOr<Descriptor> Add(const frames::Place& place);
  absl::Status Free(std::uint64_t number);

  // Pins a buffer in the background, unless it returns an error. It then calls `done` once it has
  // ended, which is early if `cancelled` is set. A buffer that cannot be pinned works all the same.
  absl::Status Pin(std::uint64_t number, const std::atomic<bool>& cancelled,
                   absl::AnyInvocable<void()> done);

  // The only way from a client's numbers to memory.
  absl::StatusOr<BufferRegion> Resolve(const frames::Place& place) const;

 private:
  absl::StatusOr<std::shared_ptr<SharedBuffer>> Find(std::uint64_t number) const;

  BufferHost& host_;
  const std::shared_ptr<Session> session_;
  absl::flat_hash_map<std::uint64_t, std::shared_ptr<SharedBuffer>> buffers_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_BUFFERS_H_
