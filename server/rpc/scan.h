// The first look at a request's bytes, before protobuf parses them.
//
// Parsing would copy every payload, let a few megabytes of empty messages grow thirtyfold, and
// pass over unknown fields. The scan leaves the payloads where they are, bounds all the rest, and
// refuses what this server does not know.

#ifndef SPECTRAD_SERVER_RPC_SCAN_H_
#define SPECTRAD_SERVER_RPC_SCAN_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "server/rpc/message_bytes.h"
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
    // Whether the bytes are in loose_values() rather than in the message.
    bool loose = false;
  };

  Extent DataOf(const v1::Tensor& tensor) const;
  // In order, and none empty.
  absl::InlinedVector<Extent, 1> ValuesOf(const v1::Tensor& tensor) const;

  // The values that came unpacked, each behind a tag of its own.
  const std::vector<double>& loose_values() const { return loose_values_; }

  // Of all payloads together.
  std::int64_t bytes() const;

 private:
  friend class Scanner;

  absl::InlinedVector<Extent, 2> extents_;
  std::vector<double> loose_values_;
};

// Parses all but the payloads into `header`. Returns INVALID_ARGUMENT for malformed bytes, an
// unknown field or an unknown enum value, and RESOURCE_EXHAUSTED beyond kMaxHeaderBytes.
absl::StatusOr<Payloads> Scan(const MessageBytes& message, google::protobuf::Message& header);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_SCAN_H_
