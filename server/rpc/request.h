// The requests of all computing RPCs, in one form.

#ifndef SPECTRAD_SERVER_RPC_REQUEST_H_
#define SPECTRAD_SERVER_RPC_REQUEST_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/program/steps.h"
#include "server/batching/job.h"
#include "server/rpc/message_bytes.h"

namespace spectrad {

enum class Method { kFft, kTopK, kCompute };

struct Request {
  Computation computation;
  // Whether the input came as `values`.
  bool as_values = false;
  // One for each tensor. They read from the message, which must outlive them.
  std::vector<std::unique_ptr<Source>> sources = {};
  std::int64_t tensor_bytes = 0;
};

absl::StatusOr<Request> DecodeRequest(Method method, const MessageBytes& message);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_REQUEST_H_
