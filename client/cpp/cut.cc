#include "client/cpp/cut.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/tensor/shape.h"
#include "proto/parts.h"

namespace spectrad::client_internal {
namespace {

using ::google::protobuf::DynamicCastMessage;
using ::google::protobuf::Message;
using RowAxis = v1::ExplainResponse::RowAxis;
using Parts = std::map<std::string, Message*>;

// Larger pieces would be no faster, and would hold more memory at both ends.
constexpr std::int64_t kPieceBytes = 64 << 20;

Parts ByPath(const MessageParts& parts) { return {parts.begin(), parts.end()}; }

bool IsKnown(Dtype dtype) { return std::ranges::count(kDtypes, dtype, &DtypeFacts::dtype) > 0; }

// Fills in the shape and checks it against the bytes, which the server never sees together.
absl::StatusOr<TensorView> WithCheckedShape(TensorView tensor) {
  if (!IsKnown(tensor.dtype)) {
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

// Views a tensor's `data`, or else its `values` as doubles.
absl::StatusOr<TensorView> PayloadOf(const v1::Tensor& tensor) {
  TensorView view = ViewOf(tensor);
  if (view.bytes.empty()) {
    view.dtype =
        IsKnown(view.dtype) && IsComplex(view.dtype) ? Dtype::kComplex128 : Dtype::kFloat64;
    view.bytes = std::as_bytes(std::span(tensor.values().data(), tensor.values_size()));
  }
  return WithCheckedShape(view);
}

// In memory, a tensor is this many blocks. Each holds its part of every row of `axis`, in order.
std::int64_t BlockCount(const TensorView& tensor, int axis) {
  const absl::Span<const std::int64_t> shape = tensor.shape;
  if (tensor.bytes.empty()) return 1;
  return ElementCount(tensor.column_major ? shape.subspan(axis + 1) : shape.first(axis));
}

// A run of `count` rows from `first`, out of `length`.
struct Rows {
  bool AreIn(const TensorView& whole, int axis) const {
    return axis >= 0 && axis < std::ssize(whole.shape) && whole.shape[axis] == length;
  }

  std::int64_t length, first, count;
};

// Views some rows of `whole`. Unless they are contiguous, it gathers them in `buffer`.
absl::StatusOr<TensorView> Select(const TensorView& whole, int axis, Rows rows,
                                  std::string& buffer) {
  if (!rows.AreIn(whole, axis)) return Malformed("places", "a tensor has no such axis");
  const std::int64_t blocks = BlockCount(whole, axis);
  const std::int64_t row_bytes = whole.bytes.size() / blocks / rows.length;
  TensorView piece = whole;
  piece.shape[axis] = rows.count;
  piece.bytes = whole.bytes.subspan(rows.first * row_bytes, rows.count * row_bytes);
  if (blocks == 1) return piece;
  buffer.resize(blocks * piece.bytes.size());
  for (std::int64_t i = 0; i < blocks; ++i) {
    std::memcpy(&buffer[i * piece.bytes.size()], piece.bytes.data() + i * rows.length * row_bytes,
                piece.bytes.size());
  }
  piece.bytes = std::as_bytes(std::span(buffer));
  return piece;
}

// Makes `piece`, which began as a copy of `whole`, stand for only some rows.
absl::Status SelectInto(Message& piece, const Message& whole, int axis, Rows rows) {
  if (auto* reshape = DynamicCastMessage<v1::ReshapeOptions>(&piece)) {
    if (axis < 0 || axis >= reshape->shape_size()) return Malformed("places", "no such entry");
    reshape->set_shape(axis, rows.count);
    return absl::OkStatus();
  }
  auto* tensor = DynamicCastMessage<v1::Tensor>(&piece);
  if (tensor == nullptr) return Malformed("places", "a message has no shape");
  ABSL_ASSIGN_OR_RETURN(TensorView view, PayloadOf(DynamicCastMessage<v1::Tensor>(whole)));
  std::string buffer;
  ABSL_ASSIGN_OR_RETURN(view, Select(view, axis, rows, buffer));
  tensor->mutable_shape()->Assign(view.shape.begin(), view.shape.end());
  if (tensor->values().empty()) {
    *tensor->mutable_data() =
        std::string(reinterpret_cast<const char*>(view.bytes.data()), view.bytes.size());
  } else {
    tensor->mutable_values()->Truncate(view.bytes.size() / sizeof(double));
    std::memcpy(tensor->mutable_values()->mutable_data(), view.bytes.data(), view.bytes.size());
  }
  return absl::OkStatus();
}

// Copies a piece's result to its rows of `whole`, which gets its payload with the first piece.
absl::Status CopyRows(const Tensor& piece, v1::Tensor& whole, int axis, Rows rows) {
  if (rows.first == 0) whole.set_column_major(piece.column_major());
  TensorView expected = ViewOf(whole);
  const bool has_axis = rows.AreIn(expected, axis);
  if (has_axis) expected.shape[axis] = rows.count;
  if (!has_axis || piece.shape() != expected.shape || piece.dtype() != expected.dtype ||
      piece.column_major() != expected.column_major) {
    return Malformed("output", "its shape or type does not fit the rows that were sent");
  }
  const std::int64_t blocks = BlockCount(piece.view(), axis);
  const std::int64_t row_bytes = piece.bytes().size() / blocks / rows.count;
  whole.mutable_data()->resize(blocks * rows.length * row_bytes);
  for (std::int64_t i = 0; i < blocks; ++i) {
    std::memcpy(whole.mutable_data()->data() + (i * rows.length + rows.first) * row_bytes,
                piece.bytes().data() + i * rows.count * row_bytes, rows.count * row_bytes);
  }
  return absl::OkStatus();
}

absl::Status Join(const Results& results, const RowAxis& axis, Rows rows,
                  v1::ComputeResponse& joined) {
  if (results.size() != joined.branches_size() || results.size() != axis.result_axes_size()) {
    return Malformed("results", "not one for each branch");
  }
  for (int i = 0; i < results.size(); ++i) {
    const auto& [output, indices, positions, execution] = results[i];
    v1::ComputeResponse::Branch& whole = *joined.mutable_branches(i);
    const int at = axis.result_axes(i);
    ABSL_RETURN_IF_ERROR(CopyRows(output, *whole.mutable_output(), at, rows));
    if (indices) {
      ABSL_RETURN_IF_ERROR(CopyRows(*indices, *whole.mutable_indices(), at, rows));
    }
    if (positions) {
      ABSL_RETURN_IF_ERROR(CopyRows(*positions, *whole.mutable_positions(), at, rows));
    }
  }
  const v1::Execution& more = results.front().execution;
  v1::Execution& total = *joined.mutable_execution();
  if (rows.first == 0) total.set_device(more.device());
  total.set_batch_requests(std::max(total.batch_requests(), more.batch_requests()));
  total.set_queue_micros(AddSizes(total.queue_micros(), more.queue_micros()));
  total.set_compute_micros(AddSizes(total.compute_micros(), more.compute_micros()));
  return absl::OkStatus();
}

// The bytes of a tensor, which need not have its payload, or 0 if `part` is no tensor.
std::int64_t SizeOf(const Message* part) {
  const auto* tensor = DynamicCastMessage<v1::Tensor>(part);
  if (tensor == nullptr) return 0;
  if (!tensor->data().empty()) return tensor->data().size();
  const TensorView view = ViewOf(*tensor);
  return TensorType{IsKnown(view.dtype) ? view.dtype : Dtype::kFloat64,
                    {view.shape.begin(), view.shape.end()}}
      .bytes();
}

std::int64_t TensorBytes(Message& message) {
  std::int64_t bytes = 0;
  for (const auto& [path, part] : PartsOf(message)) bytes = AddSizes(bytes, SizeOf(part));
  return bytes;
}

}  // namespace

absl::StatusOr<v1::ExplainRequest> WithoutPayloads(const TensorView& input,
                                                   const v1::ComputeRequest& request) {
  v1::ExplainRequest explain;
  *explain.mutable_request() = request;
  for (const auto& [path, part] : PartsOf(explain)) {
    auto* tensor = DynamicCastMessage<v1::Tensor>(part);
    if (tensor == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(const TensorView view, PayloadOf(*tensor));
    tensor->mutable_shape()->Assign(view.shape.begin(), view.shape.end());
    tensor->clear_data();
    tensor->clear_values();
  }
  ABSL_ASSIGN_OR_RETURN(TensorView header, WithCheckedShape(input));
  header.bytes = {};
  *explain.mutable_request()->mutable_input() = ToProto(header);
  return explain;
}

absl::StatusOr<Results> CutAndJoin(const TensorView& input, v1::ComputeRequest& request,
                                   const v1::ExplainResponse& explanation, RunPiece run) {
  const auto& axes = explanation.row_axes();
  const auto fitting = std::ranges::find_if(axes, &RowAxis::rows_that_fit);
  const RowAxis& axis = fitting != axes.end() ? *fitting : axes[0];
  if (axis.length() < 2 || axis.places().empty()) return Malformed("row_axes", "nothing to cut");

  // A small request can ask for any amount of padding, and a failed allocation ends the process.
  v1::ComputeResponse joined;
  *joined.mutable_branches() = explanation.results();
  const std::int64_t result_bytes = TensorBytes(joined);
  const std::int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (result_bytes > memory) {
    return absl::ResourceExhaustedError(absl::StrCat("the result would have ", result_bytes,
                                                     " bytes, but this machine's memory holds ",
                                                     memory));
  }

  ABSL_ASSIGN_OR_RETURN(const TensorView whole_input, WithCheckedShape(input));
  v1::ComputeRequest piece = request;
  Parts wholes = ByPath(PartsOf(request));
  Parts parts = ByPath(PartsOf(piece));
  std::int64_t cut_bytes = 0;
  for (const RowAxis::Place& place : axis.places()) {
    if (place.path() != "input" && !parts.contains(place.path())) {
      return Malformed("places", absl::StrCat("the request has no ", place.path()));
    }
    cut_bytes += place.path() == "input" ? input.bytes.size() : SizeOf(parts[place.path()]);
  }
  // What is not cut goes with every piece, so a piece should carry at least as much that is.
  const std::int64_t shared_bytes = input.bytes.size() + TensorBytes(request) - cut_bytes;
  const std::int64_t row_bytes = std::max(cut_bytes, result_bytes) / axis.length();
  // With at most half of the rows, pieces shrink fast if another server has lower limits.
  const std::int64_t most_rows = std::max<std::int64_t>(
      std::min({axis.rows_that_fit(), CeilDiv(axis.length(), 2),
                std::max(kPieceBytes, shared_bytes) / std::max<std::int64_t>(row_bytes, 1)}),
      1);

  std::string buffer;
  for (Rows rows = {axis.length(), 0, 0}; rows.first < rows.length; rows.first += rows.count) {
    rows.count = std::min(most_rows, rows.length - rows.first);
    TensorView piece_input = whole_input;
    for (const RowAxis::Place& place : axis.places()) {
      if (const std::string& path = place.path(); path == "input") {
        ABSL_ASSIGN_OR_RETURN(piece_input, Select(whole_input, place.axis(), rows, buffer));
      } else {
        ABSL_RETURN_IF_ERROR(SelectInto(*parts[path], *wholes[path], place.axis(), rows));
      }
    }
    ABSL_ASSIGN_OR_RETURN(const Results results, run(piece_input, piece));
    ABSL_RETURN_IF_ERROR(Join(results, axis, rows, joined));
  }
  return TakeResults(request, joined);
}

}  // namespace spectrad::client_internal
