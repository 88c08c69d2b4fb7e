#ifndef SPECTRAD_SERVER_GRPC_TRANSFER_RATE_H_
#define SPECTRAD_SERVER_GRPC_TRANSFER_RATE_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "server/batching/job.h"

namespace spectrad {

// Tells whether the bytes that cross a socket in one direction have stalled: whether they have
// fallen kPatience behind the slowest rate that the server accepts. Has no clock and no lock.
class TransferRate {
 public:
  static constexpr std::int64_t kSlowestBytesPerSecond = std::int64_t{16} << 10;
  static constexpr std::chrono::seconds kPatience{20};

  void Add(std::int64_t bytes) { new_bytes_ += bytes; }

  // Credits the bytes that were added since the last update. A fast start earns nothing for later.
  // `awaited` is since when the oldest call has waited for this direction, or max() if none does.
  void Update(Clock::time_point awaited, Clock::time_point now) {
    const std::chrono::milliseconds earned(std::exchange(new_bytes_, 0) * 1000 /
                                           kSlowestBytesPerSecond);
    kept_up_ = awaited > now ? now : std::min(now, std::max(kept_up_, awaited) + earned);
  }

  // For a transfer that began at `start`.
  bool HasStalled(Clock::time_point start, Clock::time_point now) const {
    return now - std::max(start, kept_up_) > kPatience;
  }
  // The same for one of at most `bytes`. Other calls may be what keeps the socket busy, so it also
  // gets no longer than those bytes would take at the slowest rate.
  bool HasStalled(Clock::time_point start, std::int64_t bytes, Clock::time_point now) const {
    return HasStalled(start, now) ||
           now - start > kPatience + std::chrono::seconds(bytes / kSlowestBytesPerSecond);
  }

 private:
  std::int64_t new_bytes_ = 0;
  // Up to when the bytes have kept up with the slowest rate.
  Clock::time_point kept_up_ = {};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_TRANSFER_RATE_H_
