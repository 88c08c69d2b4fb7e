#include "client/cpp/pieces.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "client/cpp/cut.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::client_internal {
namespace {

// A request that fits is cut from the first size, into pieces of at least the second. To measure
// them again, run bench_caller on 256 to 32,768 rows.
constexpr std::int64_t kGrpcCutBytes = 8 << 20;
constexpr std::int64_t kSmallestGrpcPieceBytes = 1 << 20;
// Over shared memory, the first size counts the bytes that are copied in and out.
constexpr std::int64_t kLocalCutBytes = 4 << 20;
constexpr std::int64_t kSmallestLocalPieceBytes = 512 << 10;
constexpr std::int64_t kLargestPieceBytes = 2 << 20;

using Explanation = ExplanationCache::Explanation;
using CutOrNone = absl::StatusOr<std::optional<Cut>>;

// A call, or a piece of one.
class Runner {
 public:
  Runner(Connection& connection, const Request& request, Outputs offered, const Deadline& deadline,
         bool is_piece)
      : connection_(connection),
        request_(request),
        offered_(offered),
        deadline_(deadline),
        is_piece_(is_piece) {}

  absl::StatusOr<Results> Run() {
    absl::Status status = connection_.Retry(deadline_, [this](LocalTransport* local) {
      return local != nullptr ? TryLocally(*local) : TryGrpc(*connection_.grpc());
    });
    if (!status.ok()) return status;
    return std::move(results_);
  }

 private:
  // Aims at a piece for each thread. A piece that has its size already is not cut for speed again.
  std::int64_t PieceBytes(std::int64_t bytes, std::int64_t smallest) const {
    if (is_piece_) return kLargestPieceBytes;
    return std::clamp(bytes / kMaxPiecesAtOnce, smallest, kLargestPieceBytes);
  }

  Attempt TryGrpc(GrpcTransport& grpc) {
    const std::int64_t bytes = request_.bytes();
    v1::DescribeResponse server;
    Explanation explanation = grpc.explanations().Find(request_);
    // The server may have changed since it gave its limit, so ask again before relying on that.
    if (explanation == nullptr && bytes > grpc.last_limit()) {
      if (Attempt asked = grpc.Describe(deadline_, server); !asked.ok()) return asked;
    }
    const std::int64_t limit = grpc.last_limit();
    const std::int64_t piece_bytes = PieceBytes(bytes, kSmallestGrpcPieceBytes);
    if (explanation == nullptr && bytes >= kGrpcCutBytes && bytes <= limit) {
      // If this fails for good, so will the request, and it says why in its own words.
      if (Attempt asked = Explain(grpc, explanation); asked.may_retry) return asked;
    }
    if (explanation != nullptr) {
      const CutOrNone cut = explanation->fits() ? CutForSpeed(request_, *explanation, piece_bytes)
                                                : CutToFit(request_, *explanation, piece_bytes);
      if (std::optional<Attempt> attempt = RunPieces(*explanation, cut)) return *attempt;
    }

    Attempt whole =
        bytes > limit ? Attempt{OverMessageLimit(bytes, limit)} : SendOverGrpc(grpc, explanation);
    if (!IsTooLarge(whole.status)) return whole;
    // Learn the limit, to spare later calls such an upload.
    if (bytes <= limit) {
      if (Attempt asked = grpc.Describe(deadline_, server); !asked.ok()) return asked;
    }
    // Another server may explain it, whose limits are higher than those of the one that refused.
    Attempt asked = Explain(grpc, explanation, /*was_refused=*/true);
    if (!asked.ok()) return absl::IsUnimplemented(asked.status) ? whole : asked;
    return RunPieces(*explanation, CutToFit(request_, *explanation, piece_bytes)).value_or(whole);
  }

  Attempt SendOverGrpc(GrpcTransport& grpc, const Explanation& explanation) {
    if (explanation == nullptr || !explanation->fits()) {
      return grpc.Send(request_, is_piece_, offered_, deadline_, results_);
    }
    const absl::StatusOr<std::vector<Memory>> outputs = OutputsFor(*explanation);
    if (!outputs.ok()) return {outputs.status()};
    return grpc.Send(request_, is_piece_, *outputs, deadline_, results_);
  }

  Attempt TryLocally(LocalTransport& local) {
    Explanation explanation = local.explanations().Find(request_);
    const bool in_place = !offered_.empty() && local.buffers().Find(offered_.front().bytes);
    if (explanation == nullptr && !in_place && LocalTransport::IsSmall(request_)) {
      Attempt small = local.Send(request_, {}, deadline_, results_);
      if (!IsTooLarge(small.status)) return small;
    }
    if (absl::Status status = LocalTransport::CheckValues(request_); !status.ok()) {
      return connection_.grpc() != nullptr ? TryGrpc(*connection_.grpc()) : Attempt{status};
    }
    if (explanation == nullptr) {
      Attempt asked = Explain(local, explanation);
      // An error should name the fields of the request that was made, and not those of Explain.
      if (absl::IsInvalidArgument(asked.status) && request_.CheckShapes().ok()) {
        Attempt refused = local.Send(request_, {}, deadline_, results_);
        return absl::IsInvalidArgument(refused.status) ? refused : asked;
      }
      if (IsTooLarge(asked.status)) return TryGrpcAfter(asked);
      if (!asked.ok()) return asked;
    }

    const absl::StatusOr<std::vector<ExplainedTensor>> tensors = TensorsOf(*explanation);
    if (!tensors.ok()) return {tensors.status()};
    std::int64_t result_bytes = 0;
    for (const ExplainedTensor& tensor : *tensors)
      result_bytes = AddSizes(result_bytes, tensor.bytes);
    const std::int64_t bytes = std::max(request_.bytes(), result_bytes);
    std::int64_t copied = in_place ? result_bytes - tensors->front().bytes : result_bytes;
    for (const Payload& payload : request_.payloads) {
      if (payload.kept || local.buffers().Find(payload.view.bytes)) continue;
      copied = AddSizes(copied, payload.view.bytes.size());
    }
    const std::int64_t piece_bytes = PieceBytes(bytes, kSmallestLocalPieceBytes);
    if (!explanation->fits() || copied >= kLocalCutBytes) {
      const CutOrNone cut = explanation->fits() ? CutForSpeed(request_, *explanation, piece_bytes)
                                                : CutToFit(request_, *explanation, piece_bytes);
      if (std::optional<Attempt> attempt = RunPieces(*explanation, cut)) return *attempt;
    }

    const absl::StatusOr<std::vector<Memory>> outputs =
        AllocateOutputs(*tensors, offered_, connection_.memory());
    if (!outputs.ok()) return {outputs.status()};
    Attempt whole = local.Send(request_, *outputs, deadline_, results_);
    if (!whole.short_of_memory && !IsTooLarge(whole.status)) return whole;
    if (bytes <= frames::kMaxTensorBytes && whole.short_of_memory)
      return local.Send(request_, {}, deadline_, results_);
    if (explanation->row_axes().empty()) return TryGrpcAfter(whole);
    if (connection_.grpc() != nullptr) return TryGrpc(*connection_.grpc());
    // Smaller pieces may find a buffer, and in the end they fit in frames.
    return RunPieces(*explanation, CutToFit(request_, *explanation, bytes / 4)).value_or(whole);
  }

  // For a request that shared memory cannot take, and that cannot be cut.
  Attempt TryGrpcAfter(const Attempt& local) {
    if (connection_.grpc() == nullptr) return local;
    Attempt attempt = TryGrpc(*connection_.grpc());
    return IsTooLarge(attempt.status) ? local : attempt;
  }

  // Asks the server, and caches the answer.
  template <typename Transport>
  Attempt Explain(Transport& transport, Explanation& explanation, bool was_refused = false) {
    if (absl::Status status = request_.CheckShapes(); !status.ok()) return {status};
    const auto answer = std::make_shared<v1::ExplainResponse>();
    Attempt attempt = transport.Explain(request_, deadline_, *answer);
    if (!attempt.ok()) return attempt;
    if (was_refused) answer->set_fits(false);
    if (answer->fits() || !answer->row_axes().empty())
      transport.explanations().Add(request_, answer);
    explanation = answer;
    return {};
  }

  absl::StatusOr<std::vector<Memory>> OutputsFor(const v1::ExplainResponse& explanation) {
    const absl::StatusOr<std::vector<ExplainedTensor>> tensors = TensorsOf(explanation);
    if (!tensors.ok()) return tensors.status();
    return AllocateOutputs(absl::MakeSpan(*tensors).first(1), offered_, connection_.memory());
  }

  // None if there is no cut. The pieces have had their retries.
  std::optional<Attempt> RunPieces(const v1::ExplainResponse& explanation, const CutOrNone& cut) {
    if (!cut.ok()) return Attempt{cut.status()};
    const std::optional<Cut>& how = *cut;
    if (!how) return std::nullopt;
    const auto run = [this](const Request& piece, Outputs outputs) {
      return Runner(connection_, piece, outputs, deadline_, /*is_piece=*/true).Run();
    };
    return Store(CutAndJoin(request_, explanation, *how, offered_, connection_.memory(),
                            connection_.threads(), run),
                 results_);
  }

  Connection& connection_;
  const Request& request_;
  const Outputs offered_;
  const Deadline& deadline_;
  const bool is_piece_;
  Results results_;
};

}  // namespace

absl::StatusOr<Results> RunInPieces(Connection& connection, const Request& request, Outputs offered,
                                    const Deadline& deadline) {
  return Runner(connection, request, offered, deadline, /*is_piece=*/false).Run();
}

}  // namespace spectrad::client_internal
