#ifndef SPECTRAD_SERVER_LOCAL_FRAME_READER_H_
#define SPECTRAD_SERVER_LOCAL_FRAME_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "proto/frames.h"

namespace spectrad {

struct Frame {
  frames::RequestHeader header;
  // The inputs', and then the outputs'.
  absl::InlinedVector<frames::Place, 4> places = {};
  // Valid until the reader's next Receive().
  absl::Span<const std::byte> body = {};

  // Then it has its header alone, and what follows it cannot be trusted.
  bool too_long() const { return header.size > frames::kMaxBodyBytes; }
};

// Cuts what a client sends into frames. One read of the socket may bring many. Not thread-safe.
class FrameReader {
 public:
  // Reads once. Call it only while there is no whole frame. False at the end of the connection.
  // Descriptors that came with the bytes are dropped by the kernel.
  bool Receive(int socket, bool wait);

  bool HasFrame() const;
  // Only if HasFrame().
  Frame Take();

 private:
  static constexpr std::int64_t kCapacity = 2 * frames::kMaxBodyBytes;

  frames::RequestHeader header() const;

  // Its pages are touched only as far as frames reach.
  const std::unique_ptr<std::byte[]> bytes_{new std::byte[kCapacity]};
  // The bytes that have not been taken.
  std::int64_t start_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_FRAME_READER_H_
