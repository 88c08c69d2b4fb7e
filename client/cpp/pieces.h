#ifndef SPECTRAD_CLIENT_CPP_PIECES_H_
#define SPECTRAD_CLIENT_CPP_PIECES_H_

#include "client/cpp/connection.h"
#include "client/cpp/results.h"

namespace spectrad::client_internal {

// Runs `request`, with retries, whole or in pieces. It asks Explain how to cut one that is too
// large for the server, or large enough that its copies should overlap, and runs each piece in the
// same way. A piece that is still too large, as a single row or after a stale explanation, is
// therefore cut again.
//
// Results may or may not be put in `offered`, which must overlap no payload.
absl::StatusOr<Results> RunInPieces(Connection& connection, const Request& request, Outputs offered,
                                    const Deadline& deadline);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_PIECES_H_
