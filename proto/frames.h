// The frames of the local socket, for the server and the C++ client. docs/local-socket.md says
// what they mean.

#ifndef SPECTRAD_PROTO_FRAMES_H_
#define SPECTRAD_PROTO_FRAMES_H_

#include <cstdint>

namespace spectrad::frames {

// The most bytes in a request's body, and of tensors in the body of a request or an answer.
inline constexpr std::int64_t kMaxBodyBytes = std::int64_t{128} << 10;
inline constexpr std::int64_t kMaxTensorBytes = std::int64_t{64} << 10;
// The server stops reading while a session has this many calls.
inline constexpr int kMaxOpenCalls = 1024;

// Whether a request is a piece of a larger call. A server that is stopping lets such a call finish.
enum class Piece : std::uint8_t {
  kNone,
  // No piece of its call has been answered yet.
  kEarly,
  kLater,
};
// Over gRPC, the piece's number is in this metadata.
inline constexpr char kPieceMetadata[] = "spectrad-piece";

// The type of the v1::Refusal in a status's details. An absl::Status holds it under the same key.
inline constexpr char kRefusalType[] = "type.googleapis.com/spectrad.v1.Refusal";

enum class Kind : std::uint8_t {
  kNone,
  kHello,
  kFft,
  kTopK,
  kCompute,
  kStreamCompute,
  kExplain,
  kDescribe,
  kHealth,
  kCancel,
  kNewBuffer,
  kPinBuffer,
  kFreeBuffer,
};

// Followed by `inputs + outputs` places, and then by the body.
struct RequestHeader {
  std::uint32_t size = 0;
  Kind kind = {};
  Piece piece = {};
  std::uint8_t inputs = 0;
  std::uint8_t outputs = 0;
  std::uint64_t call = 0;
  std::uint64_t timeout_micros = 0;
};

struct Place {
  std::uint64_t buffer = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Followed by the body.
struct AnswerHeader {
  std::uint32_t size = 0;
  std::uint16_t code = 0;
  std::uint16_t pause_millis = 0;
  std::uint64_t call = 0;
};

static_assert(sizeof(RequestHeader) == 24 && sizeof(Place) == 24 && sizeof(AnswerHeader) == 16);

}  // namespace spectrad::frames

#endif  // SPECTRAD_PROTO_FRAMES_H_
