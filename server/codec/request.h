// Turns the bytes of any computing RPC's request into one form, which the compiler takes:
//
//   Scanned scanned = ScanRequest(method, message);
//   DecodedRequest request = DecodeRequest(method, scanned, message);
//   Compile(request.header, request.single_step);

#ifndef SPECTRAD_SERVER_CODEC_REQUEST_H_
#define SPECTRAD_SERVER_CODEC_REQUEST_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/codec/tensor.h"

namespace spectrad {

// The RPCs whose requests have steps.
enum class Method { kFft, kTopK, kCompute, kComputeStream, kExplain };

// The most in a request, counting those in branches and operands.
inline constexpr int kMaxSteps = 256;
inline constexpr int kMaxOperands = 1024;

struct DecodedRequest {
  // The size that the tensors' payloads have by their types and shapes; saturates.
  std::int64_t TensorBytes() const;

  // The request without payloads, and with the dtype and shape of each tensor filled in.
  v1::ComputeRequest header;
  // Whether it came as an Fft or a TopK request.
  bool single_step = false;
  // The input is first. They point into `header`, and read from the message, which must outlive
  // them.
  std::vector<DecodedTensor> tensors;
};

absl::StatusOr<Scanned> ScanRequest(Method method, const MessageBytes& message);
absl::StatusOr<DecodedRequest> DecodeRequest(Method method, const Scanned& scanned,
                                             const MessageBytes& message);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_REQUEST_H_
