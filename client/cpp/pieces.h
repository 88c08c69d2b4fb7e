#ifndef SPECTRAD_CLIENT_CPP_PIECES_H_
#define SPECTRAD_CLIENT_CPP_PIECES_H_

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "client/cpp/trip.h"

namespace spectrad::client_internal {

// Runs the steps and branches of `request` on `input`: in one trip if the request and its response
// fit the server's limit on a message, and otherwise in pieces of whole rows, one after another.
//
// Only the server works out shapes, so the size of a response is learnt from a piece of one row.
absl::StatusOr<Results> RunInPieces(Connection& connection, Rpc rpc, const TensorView& input,
                                    v1::ComputeRequest request, const Deadline& deadline);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_PIECES_H_
