// One request and its response: from tensors to protobuf and back.

#ifndef SPECTRAD_CLIENT_CPP_COMPUTE_RPC_H_
#define SPECTRAD_CLIENT_CPP_COMPUTE_RPC_H_

#include <string_view>
#include <vector>

#include "client/cpp/client.h"
#include "client/cpp/connection.h"

namespace spectrad::client_internal {

// One for each branch of a request, or just one if it has none.
using Results = std::vector<Client::Result>;

// The RPC that carries a request. Those for kFft and kTopK have one step, of that kind.
enum class Rpc { kFft, kTopK, kCompute };

// Sends `input` with the steps and branches of `request`, which it restores before it returns.
absl::StatusOr<Results> SendWhole(Connection& connection, Rpc rpc, const TensorView& input,
                                  v1::ComputeRequest& request, const Deadline& deadline);

// Checks that `response` answers `request`, and moves the payloads out of it.
absl::StatusOr<Results> TakeResults(const v1::ComputeRequest& request,
                                    v1::ComputeResponse& response);

// Views a tensor whose elements are in `data`, and checks nothing.
TensorView ViewOf(const v1::Tensor& message);

absl::Status Malformed(std::string_view field, std::string_view why);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_COMPUTE_RPC_H_
