#ifndef SPECTRAD_SERVER_BATCHING_BROADCAST_H_
#define SPECTRAD_SERVER_BATCHING_BROADCAST_H_

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "kernels/program/rows.h"
#include "server/batching/job.h"

namespace spectrad {

// Shows an operand as if it had a row for each of its request's. `tensor` must outlive it.
class BroadcastSource final : public Source {
 public:
  BroadcastSource(const Source& tensor, Feed feed, std::int64_t row_bytes)
      : tensor_(tensor), feed_(std::move(feed)), row_bytes_(row_bytes) {}

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    while (!to.empty()) {
      std::int64_t rest = offset / row_bytes_;
      std::int64_t row = 0;
      for (const Feed::Axis& axis : std::views::reverse(feed_.axes)) {
        row += rest % axis.length * axis.stride;
        rest /= axis.length;
      }
      const std::int64_t within = offset % row_bytes_;
      const std::int64_t size = std::min<std::int64_t>(to.size(), row_bytes_ - within);
      tensor_.Read(row * row_bytes_ + within, to.first(size));
      to.remove_prefix(size);
      offset += size;
    }
  }

 private:
  const Source& tensor_;
  const Feed feed_;
  const std::int64_t row_bytes_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_BROADCAST_H_
