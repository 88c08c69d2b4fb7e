// Inputs of a program that are not simply a tensor of the request.

#ifndef SPECTRAD_SERVER_CORE_SOURCES_H_
#define SPECTRAD_SERVER_CORE_SOURCES_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ranges>

#include "kernels/graph/rows.h"
#include "server/batching/job.h"

namespace spectrad {

// Shows an operand as if it had a row for each of its request's. The arguments must outlive it.
class BroadcastSource final : public Source {
 public:
  BroadcastSource(const Source& tensor, absl::Span<const Feed::Axis> axes, std::int64_t row_bytes)
      : tensor_(tensor), axes_(axes), row_bytes_(row_bytes) {}

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    while (!to.empty()) {
      std::int64_t rest = offset / row_bytes_;
      std::int64_t row = 0;
      for (const Feed::Axis& axis : std::views::reverse(axes_)) {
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
  const absl::Span<const Feed::Axis> axes_;
  const std::int64_t row_bytes_;
};

// The same float64 for every row.
class ScalarSource final : public Source {
 public:
  explicit ScalarSource(double number) : number_(number) {}

  void Read(std::int64_t /*offset*/, absl::Span<std::byte> to) const override {
    for (std::size_t at = 0; at < to.size(); at += sizeof(number_)) {
      std::memcpy(&to[at], &number_, sizeof(number_));
    }
  }

 private:
  const double number_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_SOURCES_H_
