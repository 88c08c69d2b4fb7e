#include "server/codec/request.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/compile.h"
#include "proto/parts.h"
#include "server/codec/values.h"

namespace spectrad {
namespace {

using google::protobuf::DynamicCastMessage;

// Each has up to three results, and a frame of the local socket has 255 places for them.
constexpr int kMaxBranches = 64;

// Calls `visit` with an empty message of the method's request type.
auto VisitRequestType(Method method, auto visit) {
  if (method == Method::kFft) return visit(v1::FftRequest());
  if (method == Method::kTopK) return visit(v1::TopKRequest());
  if (method == Method::kCompute) return visit(v1::ComputeRequest());
  if (method == Method::kExplain) return visit(v1::ExplainRequest());
  return visit(v1::ComputeStreamRequest());
}

template <typename Request>
v1::ComputeRequest AsComputeRequest(Request request) {
  v1::ComputeRequest compute;
  if constexpr (std::same_as<Request, v1::ComputeRequest>) {
    compute = std::move(request);
  } else if constexpr (OneOf<Request, v1::ComputeStreamRequest, v1::ExplainRequest>) {
    compute = std::move(*request.mutable_request());
  } else if constexpr (std::same_as<Request, v1::FftRequest>) {
    compute.set_allocated_input(request.release_input());
    *compute.add_steps()->mutable_fft() = request.options();
  } else {
    compute.set_allocated_input(request.release_input());
    *compute.add_steps()->mutable_top_k() = request.options();
  }
  return compute;
}

}  // namespace

std::int64_t DecodedRequest::TensorBytes() const {
  std::int64_t bytes = 0;
  for (const DecodedTensor& tensor : tensors) {
    bytes = AddSizes(bytes, PayloadBytes(TypeOf(*tensor.message), tensor.as_values));
  }
  return bytes;
}

absl::StatusOr<Scanned> ScanRequest(Method method, const MessageBytes& message) {
  return VisitRequestType(method,
                          [&](const auto& empty) { return Scan(message, *empty.descriptor()); });
}

absl::StatusOr<DecodedRequest> DecodeRequest(Method method, const Scanned& scanned,
                                             const MessageBytes& message) {
  DecodedRequest request;
  request.single_step = method == Method::kFft || method == Method::kTopK;
  ABSL_RETURN_IF_ERROR(VisitRequestType(method, [&](auto parsed) {
    absl::Status status = scanned.Parse(parsed);
    request.header = AsComputeRequest(std::move(parsed));
    return status;
  }));
  if (!request.header.has_input()) {
    return absl::InvalidArgumentError("input is missing; send a tensor");
  }
  if (const int branches = request.header.branches_size(); branches > kMaxBranches) {
    return absl::ResourceExhaustedError(
        absl::StrCat("branches has ", branches, " entries, but the limit is ", kMaxBranches));
  }
  int steps = 0;
  int operands = 0;
  for (const auto& [path, part] : PartsOf(request.header)) {
    if (DynamicCastMessage<v1::Step>(part) != nullptr && ++steps > kMaxSteps) {
      return absl::ResourceExhaustedError(
          absl::StrCat(path, " takes the request over its limit of ", kMaxSteps, " steps in all"));
    }
    if (DynamicCastMessage<v1::Operand>(part) != nullptr && ++operands > kMaxOperands) {
      return absl::ResourceExhaustedError(absl::StrCat(
          path, " takes the request over its limit of ", kMaxOperands, " operands in all"));
    }
    if (auto* tensor = DynamicCastMessage<v1::Tensor>(part)) {
      ABSL_ASSIGN_OR_RETURN(request.tensors.emplace_back(),
                            DecodeTensor(path, *tensor, scanned.payloads, message,
                                         /*needs_payload=*/method != Method::kExplain));
    }
  }
  return request;
}

}  // namespace spectrad
