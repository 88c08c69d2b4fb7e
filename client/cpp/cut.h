// Cuts a request into runs of rows, and joins their results. The server's Explain says where the
// rows are, so nothing here knows about any step.

#ifndef SPECTRAD_CLIENT_CPP_CUT_H_
#define SPECTRAD_CLIENT_CPP_CUT_H_

#include "absl/functional/function_ref.h"
#include "client/cpp/compute_rpc.h"

namespace spectrad::client_internal {

// The request for Explain: `request` on `input`, with every shape filled in and no payloads.
absl::StatusOr<v1::ExplainRequest> WithoutPayloads(const TensorView& input,
                                                   const v1::ComputeRequest& request);

using RunPiece = absl::FunctionRef<absl::StatusOr<Results>(const TensorView&, v1::ComputeRequest&)>;

// Runs the pieces of a request in order, and returns the results of the whole. `explanation` must
// have a row axis. If no axis has a row that fits, the pieces are single rows of the first.
absl::StatusOr<Results> CutAndJoin(const TensorView& input, v1::ComputeRequest& request,
                                   const v1::ExplainResponse& explanation, RunPiece run);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CUT_H_
