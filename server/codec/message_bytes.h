#ifndef SPECTRAD_SERVER_CODEC_MESSAGE_BYTES_H_
#define SPECTRAD_SERVER_CODEC_MESSAGE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace spectrad {

// A request's bytes, left in the pieces of memory that the transport received them in. Any number
// of threads may read any range.
class MessageBytes {
 public:
  using Slices = absl::InlinedVector<absl::Span<const std::byte>, 3>;

  // `owner`, if any, keeps the slices' memory alive.
  explicit MessageBytes(Slices slices, std::shared_ptr<const void> owner = nullptr);

  std::int64_t size() const { return starts_.back(); }
  const Slices& slices() const { return slices_; }

  // The range must lie within the message.
  void Read(std::int64_t offset, absl::Span<std::byte> to) const;
  // Writes straight to memory, which is quicker where the target is not in the cache and this
  // processor is not going to read it.
  void ReadPastCache(std::int64_t offset, absl::Span<std::byte> to) const;

 private:
  void Read(std::int64_t offset, absl::Span<std::byte> to, auto copy) const;

  Slices slices_;
  std::shared_ptr<const void> owner_;
  // The offset of each slice, and of the end.
  absl::InlinedVector<std::int64_t, 4> starts_ = {0};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_MESSAGE_BYTES_H_
