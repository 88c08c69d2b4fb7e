#include "server/rpc/request.h"

#include <type_traits>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/rpc/scan.h"
#include "server/rpc/steps.h"
#include "server/rpc/tensor.h"

namespace spectrad {
namespace {

template <typename Message>
absl::StatusOr<Request> Decode(const MessageBytes& message) {
  Message header;
  ABSL_ASSIGN_OR_RETURN(const Payloads payloads, Scan(message, header));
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

}  // namespace

absl::StatusOr<Request> DecodeRequest(Method method, const MessageBytes& message) {
  if (method == Method::kFft) return Decode<v1::FftRequest>(message);
  if (method == Method::kTopK) return Decode<v1::TopKRequest>(message);
  return Decode<v1::ComputeRequest>(message);
}

}  // namespace spectrad
