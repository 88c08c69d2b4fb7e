#include "client/cpp/pieces.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/row_axis.h"
#include "client/cpp/row_copy.h"
#include "kernels/tensor/shape.h"

namespace spectrad::client_internal {
namespace {

// Above this, asking for the server's limit costs little beside the upload that it may save.
constexpr std::int64_t kAskFirstBytes = 4 << 20;
// Larger pieces would be no faster, and would hold more memory at both ends.
constexpr std::int64_t kPieceBytes = 64 << 20;

// The server's other limits bound the work of a whole request, which pieces must not slip past.
bool IsOverMessageLimit(const absl::Status& status) {
  return absl::IsResourceExhausted(status) &&
         (absl::StrContains(status.message(), "--max_message_bytes") ||
          absl::StrContains(status.message(), "larger than max"));
}

std::int64_t OperandBytes(const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  const auto size = [](const v1::Tensor& tensor) -> std::int64_t {
    return tensor.data().size() + tensor.values_size() * sizeof(double);
  };
  std::int64_t bytes = 0;
  for (const v1::Step& step : steps) {
    bytes += size(step.welch().segments().taps()) + size(step.spectrogram().segments().taps());
    for (const v1::Operand* operand :
         {&step.multiply(), &step.make_complex(), &step.convolve().kernel()}) {
      bytes += size(operand->tensor()) + OperandBytes(operand->steps());
    }
  }
  return bytes;
}

std::int64_t OperandBytes(const v1::ComputeRequest& request) {
  std::int64_t bytes = OperandBytes(request.steps());
  for (const auto& branch : request.branches()) bytes += OperandBytes(branch.steps());
  return bytes;
}

std::int64_t ResultBytes(const Results& results) {
  std::int64_t bytes = 0;
  for (const Client::Result& result : results) {
    bytes += result.output.bytes().size();
    if (result.indices) bytes += result.indices->bytes().size();
    if (result.positions) bytes += result.positions->bytes().size();
  }
  return bytes;
}

// `tensor` with its shape filled in, if that matches its bytes. No server has checked it yet.
absl::StatusOr<TensorView> WithCheckedShape(TensorView tensor) {
  if (std::ranges::find(kDtypes, tensor.dtype, &DtypeFacts::dtype) == kDtypes.end()) {
    return absl::InvalidArgumentError(absl::StrCat("dtype ", tensor.dtype, " is unknown"));
  }
  const std::int64_t bytes = tensor.bytes.size();
  if (tensor.shape.empty()) tensor.shape.push_back(bytes / BytesOf(tensor.dtype));
  if (std::ranges::min(tensor.shape) < 0 ||
      MultiplySizes(ElementCount(tensor.shape), BytesOf(tensor.dtype)) != bytes) {
    return absl::InvalidArgumentError(absl::StrCat(bytes, " bytes do not make a tensor of ",
                                                   NameOf(tensor.dtype), " ",
                                                   ShapeToString(tensor.shape)));
  }
  return tensor;
}

// Builds one result from those of the pieces.
class ResultJoiner {
 public:
  ResultJoiner(const Client::Result& first, int axis, std::int64_t rows) : output_(axis, rows) {
    if (first.indices) indices_.emplace(axis, rows);
    if (first.positions) positions_.emplace(axis, rows);
    execution_.set_device(first.execution.device());
  }

  bool Append(const Client::Result& piece, std::int64_t count) {
    const v1::Execution& more = piece.execution;
    execution_.set_batch_requests(std::max(execution_.batch_requests(), more.batch_requests()));
    execution_.set_queue_micros(AddSizes(execution_.queue_micros(), more.queue_micros()));
    execution_.set_compute_micros(AddSizes(execution_.compute_micros(), more.compute_micros()));
    return output_.Append(piece.output, count) &&
           (!indices_ || (piece.indices && indices_->Append(*piece.indices, count))) &&
           (!positions_ || (piece.positions && positions_->Append(*piece.positions, count)));
  }

  absl::StatusOr<Client::Result> Finish() && {
    ABSL_ASSIGN_OR_RETURN(Tensor output, std::move(output_).Finish());
    Client::Result result = {std::move(output), std::nullopt, std::nullopt, execution_};
    if (indices_) {
      ABSL_ASSIGN_OR_RETURN(result.indices, std::move(*indices_).Finish());
    }
    if (positions_) {
      ABSL_ASSIGN_OR_RETURN(result.positions, std::move(*positions_).Finish());
    }
    return result;
  }

 private:
  RowJoiner output_;
  std::optional<RowJoiner> indices_;
  std::optional<RowJoiner> positions_;
  v1::Execution execution_;
};

// Holds operands that are cut with the input, so that the request can carry some of their rows.
class OperandRows {
 public:
  explicit OperandRows(const std::vector<RowAxis::Operand>& places)
      : places_(places), wholes_(places.size()) {
    for (int i = 0; i < places_.size(); ++i) {
      v1::Tensor& tensor = *places_[i].tensor;
      wholes_[i].Swap(&tensor);
      tensor.set_dtype(wholes_[i].dtype());
      *tensor.mutable_shape() = wholes_[i].shape();
      tensor.set_column_major(wholes_[i].column_major());
    }
  }
  ~OperandRows() {
    for (int i = 0; i < places_.size(); ++i) wholes_[i].Swap(places_[i].tensor);
  }

  absl::Status Select(std::int64_t first, std::int64_t count) {
    for (int i = 0; i < places_.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(const TensorView view, WithCheckedShape(ViewOf(wholes_[i])));
      places_[i].tensor->set_shape(places_[i].axis, count);
      places_[i].tensor->set_data(CopyRows(view, places_[i].axis, first, count));
    }
    return absl::OkStatus();
  }

 private:
  const std::vector<RowAxis::Operand>& places_;
  std::vector<v1::Tensor> wholes_;
};

class Cutter {
 public:
  Cutter(Connection& connection, Rpc rpc, v1::ComputeRequest request, const Deadline& deadline)
      : connection_(connection), rpc_(rpc), request_(std::move(request)), deadline_(deadline) {}

  absl::StatusOr<Results> Run(const TensorView& input) {
    const std::int64_t bytes = input.bytes.size() + OperandBytes(request_);
    // A limit from an earlier call only saves the question: the server may be another by now.
    const std::int64_t last_limit = std::min(connection_.last_limit(), kMaxRequestBytes);
    if (bytes > (last_limit > 0 ? last_limit : kAskFirstBytes)) {
      ABSL_RETURN_IF_ERROR(LearnLimit());
    }
    if (limit_ > 0 && bytes > limit_) {
      return Cut(input, absl::StrCat("the request has ", bytes,
                                     " bytes of tensors, but the server's --max_message_bytes is ",
                                     limit_));
    }
    absl::StatusOr<Results> results = MakeTrip(connection_, rpc_, input, request_, deadline_);
    if (!IsOverMessageLimit(results.status())) return results;
    return Cut(input, results.status().message());
  }

 private:
  absl::Status LearnLimit() {
    if (limit_ > 0) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const v1::DescribeResponse server, connection_.Describe(deadline_));
    if (server.max_message_bytes() <= 0) return Malformed("max_message_bytes", "not above 0");
    limit_ = std::min(server.max_message_bytes(), kMaxRequestBytes);
    return absl::OkStatus();
  }

  // A row that is still too large comes back here, and is cut along another axis.
  absl::StatusOr<Results> Cut(const TensorView& unchecked, std::string_view refusal) {
    ABSL_ASSIGN_OR_RETURN(const TensorView input, WithCheckedShape(unchecked));
    const std::optional<RowAxis> axis = FindRowAxis(input, request_);
    if (!axis) {
      return absl::ResourceExhaustedError(absl::StrCat(refusal, "; an input of shape ",
                                                       ShapeToString(input.shape),
                                                       " has no independent rows to send apart"));
    }
    ABSL_RETURN_IF_ERROR(LearnLimit());
    const std::int64_t rows = input.shape[axis->in_input];
    const std::int64_t all_bytes = input.bytes.size() + OperandBytes(request_);
    OperandRows operands(axis->operands);
    const std::int64_t shared_bytes = OperandBytes(request_);

    std::vector<ResultJoiner> joiners;
    std::int64_t rows_per_piece = 1;
    for (std::int64_t first = 0, count = 0; first < rows; first += count) {
      count = std::min(rows_per_piece, rows - first);
      ABSL_RETURN_IF_ERROR(operands.Select(first, count));
      ABSL_ASSIGN_OR_RETURN(const Results results, RunRows(input, axis->in_input, first, count));
      if (first == 0) {
        ABSL_RETURN_IF_ERROR(CheckMemory(MultiplySizes(ResultBytes(results), rows)));
        // At most half, so that pieces shrink fast if the limit is not that of their server.
        rows_per_piece = std::min(
            RowsPerPiece(shared_bytes, (all_bytes - shared_bytes) / rows, ResultBytes(results)),
            rows / 2);
        for (int i = 0; i < results.size(); ++i) {
          joiners.emplace_back(results[i], axis->in_results[i], rows);
        }
      }
      for (int i = 0; i < results.size(); ++i) {
        if (!joiners[i].Append(results[i], count)) {
          return Malformed("output", "its shape or type does not fit the rows that were sent");
        }
      }
    }
    Results joined;
    for (ResultJoiner& joiner : joiners) {
      ABSL_ASSIGN_OR_RETURN(Client::Result result, std::move(joiner).Finish());
      joined.push_back(std::move(result));
    }
    return joined;
  }

  absl::StatusOr<Results> RunRows(const TensorView& input, int axis, std::int64_t first,
                                  std::int64_t count) {
    const std::int64_t row_bytes = input.bytes.size() / input.shape[axis];
    TensorView piece = input;
    piece.shape[axis] = count;
    const absl::Span<const std::int64_t> shape = input.shape;
    if (ElementCount(input.column_major ? shape.subspan(axis + 1) : shape.first(axis)) == 1) {
      piece.bytes = input.bytes.subspan(first * row_bytes, count * row_bytes);
      return Run(piece);
    }
    const std::string gathered = CopyRows(input, axis, first, count);
    piece.bytes = std::as_bytes(std::span(gathered));
    return Run(piece);
  }

  // `shared_bytes` go with every piece. The other two are for each row.
  std::int64_t RowsPerPiece(std::int64_t shared_bytes, std::int64_t request_bytes,
                            std::int64_t response_bytes) const {
    const auto fit = [&](std::int64_t room, std::int64_t row_bytes) {
      return std::min(room, std::max(kPieceBytes, shared_bytes)) /
             std::max<std::int64_t>(row_bytes, 1);
    };
    return std::max<std::int64_t>(
        std::min(fit(limit_ - shared_bytes, request_bytes), fit(limit_, response_bytes)), 1);
  }

  // A small request can ask for any amount of padding, and a failed allocation ends the process.
  static absl::Status CheckMemory(std::int64_t result_bytes) {
    const std::int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (result_bytes <= memory) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("the result would have ", result_bytes,
                                                     " bytes, but this machine's memory holds ",
                                                     memory));
  }

  Connection& connection_;
  const Rpc rpc_;
  v1::ComputeRequest request_;
  const Deadline deadline_;
  // The most bytes of tensors in a message, or 0 until this call has asked a server.
  std::int64_t limit_ = 0;
};

}  // namespace

absl::StatusOr<Results> RunInPieces(Connection& connection, Rpc rpc, const TensorView& input,
                                    v1::ComputeRequest request, const Deadline& deadline) {
  return Cutter(connection, rpc, std::move(request), deadline).Run(input);
}

}  // namespace spectrad::client_internal
