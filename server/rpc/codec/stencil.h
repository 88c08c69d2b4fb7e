#ifndef SPECTRAD_SERVER_RPC_CODEC_STENCIL_H_
#define SPECTRAD_SERVER_RPC_CODEC_STENCIL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "server/rpc/codec/message_bytes.h"
#include "server/rpc/codec/scan.h"

namespace spectrad {

// The bytes of a message around its one payload. Another message that has the same scans the same.
class Stencil {
 public:
  // None unless there is just one payload, and little around it.
  static std::optional<Stencil> Of(const MessageBytes& message, const Payloads& payloads) {
    if (payloads.extents().size() != 1 || payloads.extents()[0].loose ||
        message.size() - payloads.bytes() > sizeof(Frame)) {
      return std::nullopt;
    }
    return Stencil(message, payloads.extents()[0]);
  }

  bool Fits(const MessageBytes& message) const {
    return message.size() == size_ && FrameOf(message) == frame_;
  }

 private:
  using Frame = std::array<std::byte, 128>;

  Stencil(const MessageBytes& message, const Payloads::Extent& payload)
      : size_(message.size()), payload_(payload), frame_(FrameOf(message)) {}

  Frame FrameOf(const MessageBytes& message) const {
    Frame frame = {};
    const std::int64_t end = payload_.offset + payload_.bytes;
    message.Read(0, absl::MakeSpan(frame.data(), payload_.offset));
    message.Read(end, absl::MakeSpan(frame.data() + payload_.offset, size_ - end));
    return frame;
  }

  std::int64_t size_;
  Payloads::Extent payload_;
  Frame frame_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CODEC_STENCIL_H_
