// A request's Tensor message as a type and a source of bytes.

#ifndef SPECTRAD_SERVER_RPC_TENSOR_H_
#define SPECTRAD_SERVER_RPC_TENSOR_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/program/steps.h"
#include "server/batching/job.h"
#include "server/rpc/message_bytes.h"
#include "server/rpc/scan.h"

namespace spectrad {

struct DecodedTensor {
  Input input;
  // Whether it came as `values`.
  bool as_values = false;
  // Reads from the message, which must outlive it.
  std::unique_ptr<Source> source = nullptr;
};

// Returns INVALID_ARGUMENT, naming `field`, unless type, shape and payload agree.
absl::StatusOr<DecodedTensor> DecodeTensor(std::string_view field, const v1::Tensor& tensor,
                                           const Payloads& payloads, const MessageBytes& message);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_TENSOR_H_
