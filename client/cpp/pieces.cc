#include "client/cpp/pieces.h"

#include <algorithm>
#include <optional>

#include "absl/status/status_macros.h"
#include "client/cpp/cut.h"

namespace spectrad::client_internal {
namespace {

// gRPC refuses a message far over the server's limit by itself, and gives no reason.
bool IsTooLarge(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return false;
  const std::optional<v1::Refusal> refusal = RefusalOf(status);
  return !refusal || refusal->reason() == v1::Refusal::REASON_MESSAGE_LIMIT ||
         refusal->reason() == v1::Refusal::REASON_MEMORY_LIMIT;
}

}  // namespace

absl::StatusOr<Results> RunInPieces(Connection& connection, Rpc rpc, const TensorView& input,
                                    v1::ComputeRequest& request, const Deadline& deadline) {
  const auto run_piece = [&](const TensorView& piece_input, v1::ComputeRequest& piece) {
    return RunInPieces(connection, rpc, piece_input, piece, deadline);
  };
  // The tensors have at least this many bytes.
  const std::int64_t bytes =
      input.bytes.size() + std::max<std::int64_t>(request.ByteSizeLong() - kHeaderBytes, 0);
  if (connection.explanations().MayHave(bytes)) {
    const absl::StatusOr<v1::ExplainRequest> explain = WithoutPayloads(input, request);
    const auto known =
        explain.ok() ? connection.explanations().Find(explain->SerializeAsString()) : std::nullopt;
    if (known) return CutAndJoin(input, request, *known, run_piece);
  }

  // The server may have changed since it gave its limit, so ask again before relying on that.
  if (bytes > connection.last_limit()) {
    ABSL_RETURN_IF_ERROR(connection.Describe(deadline).status());
  }
  const std::int64_t limit = connection.last_limit();
  absl::StatusOr<Results> whole = bytes > limit
                                      ? OverMessageLimit(bytes, limit)
                                      : SendWhole(connection, rpc, input, request, deadline);
  if (!IsTooLarge(whole.status())) return whole;
  // Learn the limit, to spare later calls such an upload.
  if (bytes <= limit) {
    ABSL_RETURN_IF_ERROR(connection.Describe(deadline).status());
  }

  ABSL_ASSIGN_OR_RETURN(const v1::ExplainRequest explain, WithoutPayloads(input, request));
  v1::ExplainResponse explanation;
  absl::Status status =
      connection.Call("/spectrad.v1.SpectralService/Explain", explain, explanation, deadline);
  if (!status.ok() && !absl::IsUnimplemented(status)) return status;
  // The server is too old to explain, or it has higher limits than the one that refused.
  if (explanation.row_axes().empty()) return whole;
  connection.explanations().Add(bytes, explain.SerializeAsString(), explanation);
  return CutAndJoin(input, request, explanation, run_piece);
}

}  // namespace spectrad::client_internal
