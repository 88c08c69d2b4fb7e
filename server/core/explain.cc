#include "server/core/explain.h"

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "proto/parts.h"

namespace spectrad {
namespace {

// The messages within a request, by the pointers that the compiler knows them by.
struct Part {
  std::string path;
  google::protobuf::Message* message;
};
using Parts = absl::flat_hash_map<ShapedMessage, Part>;

// Whether an idle server would take the request, with all its payloads.
absl::Status CheckFits(const DecodedRequest& request, const Admission& admission, bool local) {
  ABSL_ASSIGN_OR_RETURN(const Compiled compiled, Compile(request.header));
  Admission::Sizes sizes = {request.TensorBytes(),
                            Response::TensorBytes(compiled.results, Response::FormFor(request))};
  if (local) sizes = {.shared = AddSizes(sizes.request, sizes.response), .local = true};
  for (const DecodedTensor& tensor : request.tensors) {
    if (tensor.message->digest().empty()) continue;
    sizes.copied = AddSizes(sizes.copied, TypeOf(*tensor.message).bytes());
  }
  return admission.CheckLimits(compiled, sizes).status();
}

// Changes the request's shapes, as a client does to make a piece.
void SetRows(const RowAxis& axis, std::int64_t rows, const Parts& parts) {
  for (const RowAxis::ShapeEntry& place : axis.places) {
    google::protobuf::Message* message = parts.at(place.message).message;
    message->GetReflection()->SetRepeatedInt64(
        message, message->GetDescriptor()->FindFieldByName("shape"), place.axis, rows);
  }
}

// For a request that does not fit whole. Bisects by compiling pieces, so the answer is exactly what
// Compute will accept.
std::int64_t RowsThatFit(const RowAxis& axis, const Parts& parts,
                         absl::FunctionRef<absl::Status()> check_fits) {
  std::int64_t fit = 0;
  std::int64_t too_many = axis.length;
  // One row goes first: if even that is too large, the search ends at once.
  for (std::int64_t rows = 1; too_many - fit > 1; rows = fit + (too_many - fit) / 2) {
    SetRows(axis, rows, parts);
    (check_fits().ok() ? fit : too_many) = rows;
  }
  SetRows(axis, axis.length, parts);
  return fit;
}

void AddResults(const Compiled& compiled, bool column_major, v1::ExplainResponse& response) {
  for (const Result& result : compiled.results) {
    if (result.role == Result::Role::kOutput) response.add_results();
    v1::ComputeResponse::Branch& branch = *response.mutable_results()->rbegin();
    v1::Tensor& tensor = result.role == Result::Role::kOutput    ? *branch.mutable_output()
                         : result.role == Result::Role::kIndices ? *branch.mutable_indices()
                                                                 : *branch.mutable_positions();
    tensor.set_dtype(static_cast<v1::Dtype>(result.type.dtype));
    tensor.mutable_shape()->Assign(result.type.shape.begin(), result.type.shape.end());
    tensor.set_column_major(column_major);
  }
}

}  // namespace

absl::StatusOr<std::string> Explain(const Core& core, const MessageBytes& message, bool local) {
  ABSL_ASSIGN_OR_RETURN(const Scanned scanned, ScanRequest(Method::kExplain, message));
  ABSL_ASSIGN_OR_RETURN(DecodedRequest request, DecodeRequest(Method::kExplain, scanned, message));
  ABSL_ASSIGN_OR_RETURN(const Compiled compiled, Compile(request.header));
  const auto check_fits = [&] { return CheckFits(request, core.admission, local); };
  absl::Status fits = check_fits();
  if (!fits.ok() && compiled.row_axes.empty()) return fits;
  ABSL_RETURN_IF_ERROR(core.admission.CheckCost(compiled));

  Parts parts;
  for (const auto& [path, part] : PartsOf(request.header)) parts[part] = {path, part};
  v1::ExplainResponse response;
  response.set_fits(fits.ok());
  AddResults(compiled, request.header.input().column_major(), response);
  for (const RowAxis& axis : compiled.row_axes) {
    v1::ExplainResponse::RowAxis& told = *response.add_row_axes();
    told.set_length(axis.length);
    told.set_rows_that_fit(fits.ok() ? axis.length : RowsThatFit(axis, parts, check_fits));
    for (const RowAxis::ShapeEntry& place : axis.places) {
      v1::ExplainResponse::RowAxis::Place& told_place = *told.add_places();
      told_place.set_path(parts.at(place.message).path);
      told_place.set_axis(place.axis);
    }
    // A branch's indices and positions have the shape of its output.
    for (int i = 0; i < compiled.results.size(); ++i) {
      if (compiled.results[i].role != Result::Role::kOutput) continue;
      told.add_result_axes(axis.result_axes[i]);
    }
  }
  return response.SerializeAsString();
}

absl::StatusOr<std::string> Describe(const Core& core, const MessageBytes& message, bool local) {
  ABSL_RETURN_IF_ERROR(Scan(message, *v1::DescribeRequest::descriptor()).status());
  v1::DescribeResponse description;
  description.set_version(SPECTRAD_VERSION);
  description.set_max_message_bytes(core.admission.limits().max_message_bytes);
  description.set_shared_memory(local);
  const DeviceSet& devices = core.batcher.devices();
  for (int i = 0; i < devices.count(); ++i) {
    const Backend::Device& own = devices.backend(i).device();
    v1::DescribeResponse::Device& device = *description.add_devices();
    device.set_id(own.id);
    device.set_model(own.model);
    device.set_memory_bytes(own.memory_bytes);
  }
  return description.SerializeAsString();
}

}  // namespace spectrad
