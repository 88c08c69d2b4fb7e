// The requests of all computing RPCs, in one form.

#ifndef SPECTRAD_SERVER_RPC_CODEC_REQUEST_H_
#define SPECTRAD_SERVER_RPC_CODEC_REQUEST_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/program/steps.h"
#include "server/rpc/codec/tensor.h"

namespace spectrad {

enum class Method { kFft, kTopK, kCompute, kComputeStream };

struct Request {
  Computation computation;
  // Whether the input came as `values`.
  bool as_values = false;
  // One for each tensor. They read from the message, which must outlive them.
  Sources sources = {};
  std::int64_t tensor_bytes = 0;
};

absl::StatusOr<Scanned> ScanRequest(Method method, const MessageBytes& message);
absl::StatusOr<Request> DecodeRequest(Method method, const Scanned& scanned,
                                      const MessageBytes& message);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CODEC_REQUEST_H_
