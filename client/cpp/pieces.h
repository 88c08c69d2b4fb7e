#ifndef SPECTRAD_CLIENT_CPP_PIECES_H_
#define SPECTRAD_CLIENT_CPP_PIECES_H_

#include "client/cpp/compute_rpc.h"

namespace spectrad::client_internal {

// Runs the steps and branches of `request` on `input`. If that is too large for the server, it asks
// Explain how to cut it, and runs each piece in the same way. A piece that is still too large, as
// a single row or after a stale explanation, is therefore cut again.
absl::StatusOr<Results> RunInPieces(Connection& connection, Rpc rpc, const TensorView& input,
                                    v1::ComputeRequest& request, const Deadline& deadline);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_PIECES_H_
