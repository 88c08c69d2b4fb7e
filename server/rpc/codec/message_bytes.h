#ifndef SPECTRAD_SERVER_RPC_CODEC_MESSAGE_BYTES_H_
#define SPECTRAD_SERVER_RPC_CODEC_MESSAGE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "grpcpp/support/slice.h"

namespace spectrad {

// A message in the slices that it arrived in, readable at any offset.
class MessageBytes {
 public:
  explicit MessageBytes(std::vector<grpc::Slice> slices);

  std::int64_t size() const { return starts_.back(); }
  const std::vector<grpc::Slice>& slices() const { return slices_; }

  // The range must lie within the message.
  void Read(std::int64_t offset, absl::Span<std::byte> to) const;
  // Writes straight to memory, which is quicker where the target is not in the cache and this
  // processor is not going to read it.
  void ReadPastCache(std::int64_t offset, absl::Span<std::byte> to) const;

 private:
  void Read(std::int64_t offset, absl::Span<std::byte> to, auto copy) const;

  std::vector<grpc::Slice> slices_;
  // Of each slice, and of the end.
  absl::InlinedVector<std::int64_t, 4> starts_ = {0};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CODEC_MESSAGE_BYTES_H_
