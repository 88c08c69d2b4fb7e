#include "client/cpp/cut.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/tensor/shape.h"
#include "proto/parts.h"

namespace spectrad::client_internal {
namespace {

using RowAxis = v1::ExplainResponse::RowAxis;

// Gathering rows in shorter runs than this is several times slower than one long copy.
constexpr std::int64_t kShortestRunBytes = 1 << 10;
// Pieces that must be large take turns, so as to hold about this much at each end.
constexpr std::int64_t kBytesAtOnce = 256 << 20;

// A run of `count` rows from `first`.
struct Rows {
  std::int64_t first, count;
};

// Where the rows of one axis lie in a tensor's memory: in each of `blocks`, a part of every row.
struct RowLayout {
  static absl::StatusOr<RowLayout> Of(const TensorView& type, std::int64_t bytes, int axis,
                                      std::int64_t length) {
    const absl::Span<const std::int64_t> shape = type.shape;
    if (axis < 0 || axis >= shape.size() || shape[axis] != length) {
      return Malformed("row_axes", "a tensor has no such axis");
    }
    const std::int64_t blocks =
        bytes == 0 ? 1
                   : ElementCount(type.column_major ? shape.subspan(axis + 1) : shape.first(axis));
    return RowLayout{axis, length, blocks, bytes / blocks / length};
  }

  template <typename Byte>
  std::span<Byte> Run(std::span<Byte> whole, std::int64_t block, Rows rows) const {
    return whole.subspan((block * length + rows.first) * row_bytes, rows.count * row_bytes);
  }

  int axis;
  std::int64_t length, blocks;
  // In one block.
  std::int64_t row_bytes;
};

// One row axis of a request, checked against it.
struct Axis {
  std::int64_t length;
  // Each payload that has the axis, by its index.
  std::vector<std::pair<int, RowLayout>> payloads = {};
  std::vector<const RowAxis::Place*> reshapes = {};
  std::vector<RowLayout> results = {};
};

absl::StatusOr<Axis> CheckAxis(const Request& request, const v1::ExplainResponse& explanation,
                               absl::Span<const ExplainedTensor> results, int index) {
  const RowAxis& told = explanation.row_axes(index);
  if (told.length() < 2 || told.places().empty()) return Malformed("row_axes", "nothing to cut");
  if (told.result_axes_size() != explanation.results_size()) {
    return Malformed("result_axes", "not one for each branch");
  }
  Axis axis = {told.length()};
  for (const RowAxis::Place& place : told.places()) {
    const auto payload = std::ranges::find(request.payloads, place.path(), &Payload::path);
    if (payload == request.payloads.end()) {
      axis.reshapes.push_back(&place);
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(
        const RowLayout layout,
        RowLayout::Of(payload->view, payload->view.bytes.size(), place.axis(), axis.length));
    axis.payloads.emplace_back(payload - request.payloads.begin(), layout);
  }
  for (const ExplainedTensor& result : results) {
    ABSL_ASSIGN_OR_RETURN(
        axis.results.emplace_back(),
        RowLayout::Of(result.type, result.bytes, told.result_axes(result.branch), axis.length));
  }
  return axis;
}

// The fastest cut along an axis, with at most `most_rows` in a piece.
Cut CutAlong(const Request& request, const Axis& axis, int index, std::int64_t piece_bytes,
             std::int64_t most_rows) {
  std::int64_t rows = 1;
  const auto measure = [&](const RowLayout& layout) {
    if (layout.blocks > 1) rows = std::max(rows, CeilDiv(kShortestRunBytes, layout.row_bytes));
    return layout.blocks * layout.row_bytes;
  };
  std::int64_t row_in = 0;
  std::int64_t row_out = 0;
  for (const auto& [payload, layout] : axis.payloads) row_in += measure(layout);
  for (const RowLayout& layout : axis.results) row_out = AddSizes(row_out, measure(layout));
  const std::int64_t row_bytes = std::max<std::int64_t>({row_in, row_out, 1});
  // What is not cut goes with every piece, so a piece should carry at least as much that is.
  const std::int64_t uncut_bytes = request.bytes() - row_in * axis.length;
  rows = std::min(std::max(rows, std::max(piece_bytes, uncut_bytes) / row_bytes), most_rows);
  const std::int64_t at_once = kBytesAtOnce / AddSizes(MultiplySizes(rows, row_bytes), uncut_bytes);
  return {index, rows, static_cast<int>(std::clamp<std::int64_t>(at_once, 1, kMaxPiecesAtOnce))};
}

// Makes `payload` stand for only some rows. Unless they are contiguous, it gathers them.
absl::Status SelectRows(const RowLayout& layout, Rows rows, MemoryCache& memory, Payload& payload) {
  const std::span<const std::byte> whole = payload.view.bytes;
  payload.view.shape[layout.axis] = rows.count;
  payload.view.bytes = layout.Run(whole, 0, rows);
  payload.digest.clear();
  payload.kept = false;
  if (layout.blocks == 1) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Memory gathered,
                        memory.Allocate(layout.blocks * payload.view.bytes.size()));
  std::byte* to = gathered.bytes.data();
  for (std::int64_t block = 0; block < layout.blocks; ++block) {
    to = std::ranges::copy(layout.Run(whole, block, rows), to).out;
  }
  payload.view.bytes = gathered.bytes;
  payload.owner = std::move(gathered.owner);
  return absl::OkStatus();
}

absl::StatusOr<Request> PieceOf(Request request, const Axis& axis, Rows rows, MemoryCache& memory) {
  for (const auto& [index, layout] : axis.payloads) {
    ABSL_RETURN_IF_ERROR(SelectRows(layout, rows, memory, request.payloads[index]));
  }
  for (const RowAxis::Place* place : axis.reshapes) {
    v1::ReshapeOptions* reshape = nullptr;
    for (const auto& [path, part] : PartsOf(request.steps)) {
      if (path == place->path())
        reshape = google::protobuf::DynamicCastMessage<v1::ReshapeOptions>(part);
    }
    if (reshape == nullptr || place->axis() < 0 || place->axis() >= reshape->shape_size()) {
      return Malformed("places", absl::StrCat("the request has no such shape in ", place->path()));
    }
    reshape->set_shape(place->axis(), rows.count);
  }
  return request;
}

// Puts a piece's result in its rows of `whole`, unless it is there already.
absl::Status JoinRows(const Tensor& piece, TensorView expected, const RowLayout& layout, Rows rows,
                      std::span<std::byte> whole) {
  expected.shape[layout.axis] = rows.count;
  if (piece.shape() != expected.shape || piece.dtype() != expected.dtype ||
      piece.column_major() != expected.column_major) {
    return Malformed("output", "its shape or type does not fit the rows that were sent");
  }
  for (std::int64_t block = 0; block < layout.blocks; ++block) {
    const std::span<std::byte> to = layout.Run(whole, block, rows);
    const std::byte* from = piece.bytes().data() + block * to.size();
    if (from != to.data()) std::copy_n(from, to.size(), to.data());
  }
  return absl::OkStatus();
}

void AddExecution(const v1::Execution& piece, Rows rows, v1::Execution& total) {
  if (rows.first == 0) total.set_device(piece.device());
  total.set_batch_requests(std::max(total.batch_requests(), piece.batch_requests()));
  total.set_queue_micros(AddSizes(total.queue_micros(), piece.queue_micros()));
  total.set_compute_micros(AddSizes(total.compute_micros(), piece.compute_micros()));
}

}  // namespace

absl::StatusOr<std::optional<Cut>> CutForSpeed(const Request& request,
                                               const v1::ExplainResponse& explanation,
                                               std::int64_t piece_bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ExplainedTensor> results, TensorsOf(explanation));
  for (int i = 0; i < explanation.row_axes_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Axis axis, CheckAxis(request, explanation, results, i));
    const auto is_kept = [&](const auto& each) { return request.payloads[each.first].kept; };
    if (std::ranges::any_of(axis.payloads, is_kept)) continue;
    const Cut cut = CutAlong(request, axis, i, piece_bytes, axis.length);
    if (cut.rows < axis.length) return cut;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Cut>> CutToFit(const Request& request,
                                            const v1::ExplainResponse& explanation,
                                            std::int64_t piece_bytes) {
  const auto& axes = explanation.row_axes();
  if (axes.empty()) return std::nullopt;
  const auto fitting = std::ranges::find_if(axes, &RowAxis::rows_that_fit);
  const int index = fitting != axes.end() ? fitting - axes.begin() : 0;
  ABSL_ASSIGN_OR_RETURN(const std::vector<ExplainedTensor> results, TensorsOf(explanation));
  ABSL_ASSIGN_OR_RETURN(const Axis axis, CheckAxis(request, explanation, results, index));
  // With at most half of the rows, pieces shrink fast if another server has lower limits.
  return CutAlong(
      request, axis, index, piece_bytes,
      std::clamp<std::int64_t>(axes[index].rows_that_fit(), 1, CeilDiv(axis.length, 2)));
}

absl::StatusOr<Results> CutAndJoin(const Request& request, const v1::ExplainResponse& explanation,
                                   const Cut& cut, Outputs offered, MemoryCache& memory,
                                   CallThreads& threads, RunPiece run) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ExplainedTensor> tensors, TensorsOf(explanation));
  ABSL_ASSIGN_OR_RETURN(const Axis axis, CheckAxis(request, explanation, tensors, cut.axis));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Memory> wholes,
                        AllocateOutputs(tensors, offered, memory));

  Mutex mutex;
  v1::ComputeResponse joined;
  std::atomic<bool> has_answer = request.piece == frames::Piece::kLater;
  const auto run_rows = [&](Rows rows) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Request piece, PieceOf(request, axis, rows, memory));
    piece.piece = has_answer ? frames::Piece::kLater : frames::Piece::kEarly;
    std::vector<Memory> outputs(wholes.size());
    for (int i = 0; i < wholes.size(); ++i) {
      if (axis.results[i].blocks == 1)
        outputs[i].bytes = axis.results[i].Run(wholes[i].bytes, 0, rows);
    }
    ABSL_ASSIGN_OR_RETURN(const Results results, run(piece, outputs));
    has_answer = true;
    const std::vector<const Tensor*> parts = TensorsOf(results);
    if (parts.size() != wholes.size()) return Malformed("results", "not those that were explained");
    for (int i = 0; i < parts.size(); ++i) {
      ABSL_RETURN_IF_ERROR(
          JoinRows(*parts[i], tensors[i].type, axis.results[i], rows, wholes[i].bytes));
    }
    const Lock lock(mutex);
    AddExecution(results.front().execution, rows, *joined.mutable_execution());
    return absl::OkStatus();
  };
  absl::Status failure;
  threads.ForEach(CeilDiv(axis.length, cut.rows), cut.pieces_at_once, [&](std::int64_t piece) {
    const std::int64_t first = piece * cut.rows;
    const absl::Status status = run_rows({first, std::min(cut.rows, axis.length - first)});
    const Lock lock(mutex);
    failure.Update(status);
    return status.ok();
  });
  ABSL_RETURN_IF_ERROR(failure);
  *joined.mutable_branches() = explanation.results();
  return TakeResults(request, joined, wholes);
}

}  // namespace spectrad::client_internal
