// Checks a request's bytes and separates its payloads, before protobuf parses the rest.
//
// Parsing would copy every payload, let a few megabytes of empty messages grow thirtyfold, and
// pass over unknown fields. The scan leaves the payloads where they are, bounds all the rest, and
// refuses what this server does not know. It goes by the message's descriptor, so a new field of
// any type needs no change here.

#ifndef SPECTRAD_SERVER_CODEC_SCAN_H_
#define SPECTRAD_SERVER_CODEC_SCAN_H_

#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "server/codec/message_bytes.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// The limit on all of a request that is not a tensor's `data` or `values`.
inline constexpr std::int64_t kMaxHeaderBytes = std::int64_t{64} << 10;

// Where the payloads of a scanned message lie. In the parsed message, a tensor's `data` and
// `values` hold only the numbers of entries here, so protobuf's own rules merge fields that come
// twice.
class Payloads {
 public:
  struct Extent {
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    // Whether these are values that came unpacked: a byte of tag, not counted, lies between two.
    bool loose = false;

    bool operator==(const Extent&) const = default;
  };

  Extent DataOf(const v1::Tensor& tensor) const;
  // In order, and none empty.
  absl::InlinedVector<Extent, 1> ValuesOf(const v1::Tensor& tensor) const;

  // The size of all payloads together.
  std::int64_t bytes() const;

  bool operator==(const Payloads&) const = default;

 private:
  friend class Scanner;

  absl::InlinedVector<Extent, 2> extents_;
};

// A message with its payloads taken out. Two that are equal differ only in those payloads.
struct Scanned {
  absl::InlinedVector<char, 256> header;
  Payloads payloads;

  // `message` is of the type that was scanned for.
  absl::Status Parse(google::protobuf::Message& message) const;

  bool operator==(const Scanned&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Scanned& scanned) {
    return H::combine(std::move(state), scanned.header, scanned.payloads.bytes());
  }
};

// Returns INVALID_ARGUMENT for malformed bytes, an unknown field or an unknown enum value, and
// RESOURCE_EXHAUSTED beyond kMaxHeaderBytes. Allocates nothing for an ordinary request.
absl::StatusOr<Scanned> Scan(const MessageBytes& message, const google::protobuf::Descriptor& type);

// Parses a message of another service, which has no payloads and may have unknown fields.
absl::Status ParseSmall(const MessageBytes& message, google::protobuf::Message& parsed);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_SCAN_H_
