#include "server/rpc/codec/request.h"

#include <type_traits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/rpc/codec/scan.h"
#include "server/rpc/codec/steps.h"
#include "server/rpc/codec/tensor.h"

namespace spectrad {
namespace {

template <typename Message>
absl::StatusOr<Request> Decode(const Message& header, const Payloads& payloads,
                               const MessageBytes& message) {
  if (!header.has_input()) return absl::InvalidArgumentError("input is missing; send a tensor");
  ABSL_ASSIGN_OR_RETURN(DecodedTensor input,
                        DecodeTensor("input", header.input(), payloads, message));
  Request request = {.computation = {std::move(input.input)},
                     .as_values = input.as_values,
                     .tensor_bytes = payloads.bytes()};
  request.sources.push_back(std::move(input.source));
  if constexpr (std::is_same_v<Message, v1::ComputeRequest>) {
    if (header.branches_size() > kMaxSteps) {
      return absl::ResourceExhaustedError(absl::StrCat("branches has ", header.branches_size(),
                                                       " entries, but the limit is ", kMaxSteps));
    }
    StepDecoder decoder(payloads, message, request.sources);
    ABSL_ASSIGN_OR_RETURN(request.computation.steps, decoder.Decode("", header.steps()));
    for (int i = 0; i < header.branches_size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(
          request.computation.branches.emplace_back(),
          decoder.Decode(absl::StrCat("branches[", i, "]."), header.branches(i).steps()));
    }
  } else {
    request.computation.steps.push_back(DecodeStep(header.options()));
    request.computation.single_step = true;
  }
  return request;
}

template <typename Message>
absl::StatusOr<Request> ParseAndDecode(const Scanned& scanned, const MessageBytes& message) {
  Message header;
  ABSL_RETURN_IF_ERROR(scanned.Parse(header));
  if constexpr (std::is_same_v<Message, v1::ComputeStreamRequest>) {
    return Decode(header.request(), scanned.payloads, message);
  } else {
    return Decode(header, scanned.payloads, message);
  }
}

// Calls `visit` with a null pointer to the type of the method's requests.
auto VisitMethod(Method method, auto visit) {
  if (method == Method::kFft) return visit(static_cast<v1::FftRequest*>(nullptr));
  if (method == Method::kTopK) return visit(static_cast<v1::TopKRequest*>(nullptr));
  if (method == Method::kCompute) return visit(static_cast<v1::ComputeRequest*>(nullptr));
  return visit(static_cast<v1::ComputeStreamRequest*>(nullptr));
}

}  // namespace

absl::StatusOr<Scanned> ScanRequest(Method method, const MessageBytes& message) {
  return VisitMethod(
      method, [&]<typename Message>(Message*) { return Scan(message, *Message::descriptor()); });
}

absl::StatusOr<Request> DecodeRequest(Method method, const Scanned& scanned,
                                      const MessageBytes& message) {
  return VisitMethod(method, [&]<typename Message>(Message*) {
    return ParseAndDecode<Message>(scanned, message);
  });
}

}  // namespace spectrad
