// Cuts a request into runs of rows, and joins their results. The server's Explain says where the
// rows are, so nothing here knows about any step.

#ifndef SPECTRAD_CLIENT_CPP_CUT_H_
#define SPECTRAD_CLIENT_CPP_CUT_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "client/cpp/call_threads.h"
#include "client/cpp/results.h"

namespace spectrad::client_internal {

// The most pieces of one call that are under way at a time.
inline constexpr int kMaxPiecesAtOnce = 8;

// How to cut a request.
struct Cut {
  // Which of the explanation's `row_axes`.
  int axis;
  // In each piece but the last.
  std::int64_t rows;
  int pieces_at_once;
};

// Both aim at pieces that carry about `piece_bytes` each way, and return none if there is no row
// axis. The shapes of `request` must have been checked.
//
// The first is for a request that fits whole. It also returns none if pieces would be no faster,
// and never cuts a kept tensor. The second is for one that does not fit. If no axis has a row that
// fits, its pieces are single rows of the first.
absl::StatusOr<std::optional<Cut>> CutForSpeed(const Request& request,
                                               const v1::ExplainResponse& explanation,
                                               std::int64_t piece_bytes);
absl::StatusOr<std::optional<Cut>> CutToFit(const Request& request,
                                            const v1::ExplainResponse& explanation,
                                            std::int64_t piece_bytes);

// Runs one piece. Results that it does not put in the outputs are copied there.
using RunPiece = absl::FunctionRef<absl::StatusOr<Results>(const Request&, Outputs)>;

// Runs the pieces, and returns the results of the whole, in `offered` where that fits.
absl::StatusOr<Results> CutAndJoin(const Request& request, const v1::ExplainResponse& explanation,
                                   const Cut& cut, Outputs offered, MemoryCache& memory,
                                   CallThreads& threads, RunPiece run);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CUT_H_
