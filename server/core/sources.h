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
      const std::int64_t row = TensorRow(offset / row_bytes_);
      const std::int64_t within = offset % row_bytes_;
      const std::int64_t size = std::min<std::int64_t>(to.size(), row_bytes_ - within);
      tensor_.Read(row * row_bytes_ + within, to.first(size));
      to.remove_prefix(size);
      offset += size;
    }
  }

  Place PlaceFor(Backend& device, std::int64_t offset) const override {
    const std::int64_t row = offset / row_bytes_;
    const std::int64_t within = offset % row_bytes_;
    Place place = tensor_.PlaceFor(device, TensorRow(row) * row_bytes_ + within);
    // Along the fastest axis, the tensor's rows either follow one another, or one is repeated.
    const Feed::Axis& fastest = axes_.back();
    const std::int64_t together = fastest.stride == 1 ? fastest.length - row % fastest.length : 1;
    place.bytes = place.bytes.subspan(0, together * row_bytes_ - within);
    if (within > 0 || place.bytes.size() != row_bytes_) return place;
    std::int64_t period = 1;
    for (auto axis = axes_.rbegin(); axis != axes_.rend() && axis->stride == 0; ++axis) {
      period *= axis->length;
    }
    place.repeats = period - row % period;
    return place;
  }

 private:
  // The tensor's row for one of the request's.
  std::int64_t TensorRow(std::int64_t request_row) const {
    std::int64_t row = 0;
    for (const Feed::Axis& axis : std::views::reverse(axes_)) {
      row += request_row % axis.length * axis.stride;
      request_row /= axis.length;
    }
    return row;
  }

  const Source& tensor_;
  const absl::Span<const Feed::Axis> axes_;
  const std::int64_t row_bytes_;
};

// The same float64 numbers for every row. They must outlive it.
class ScalarSource final : public Source {
 public:
  explicit ScalarSource(absl::Span<const double> numbers) : numbers_(numbers) {}

  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    std::size_t next = offset / sizeof(double) % numbers_.size();
    for (std::size_t at = 0; at < to.size(); at += sizeof(double)) {
      std::memcpy(&to[at], &numbers_[next], sizeof(double));
      if (++next == numbers_.size()) next = 0;
    }
  }

 private:
  const absl::Span<const double> numbers_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_SOURCES_H_
