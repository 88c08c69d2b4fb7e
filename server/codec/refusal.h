// The typed reasons that errors carry to clients. See Refusal in spectral.proto.
//
// Most errors are a plain absl::Status, whose reason follows from its code. Refuse() makes one
// whose code would not tell.

#ifndef SPECTRAD_SERVER_CODEC_REFUSAL_H_
#define SPECTRAD_SERVER_CODEC_REFUSAL_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// Returns `status` with the reason attached.
absl::Status Refuse(absl::Status status, v1::Refusal::Reason reason, std::int64_t size = 0,
                    std::int64_t limit = 0);

// NOT_FOUND, for a request that names tensors which the server does not keep.
absl::Status NotKept(absl::Span<const std::string> digests);

// Serialize an error: as a StatusDetails, and as a ComputeStreamResponse.
std::string EncodeStatusDetails(const absl::Status& status);
std::string EncodeStreamFailure(const absl::Status& status);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_REFUSAL_H_
