#include "server/codec/refusal.h"

#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/frames.h"

namespace spectrad {
namespace {

// The message of an error in a request starts with the path of the field at fault. Returns the part
// of it that names a step, if any.
std::string_view StepOf(std::string_view message) {
  const std::size_t start = absl::StartsWith(message, "branches[") ? message.find(']') + 2 : 0;
  if (start > message.size() || !absl::StartsWith(message.substr(start), "steps[")) return "";
  return message.substr(0, message.find(']', start) + 1);
}

v1::Refusal RefusalOf(const absl::Status& status) {
  v1::Refusal refusal;
  const auto attached = status.GetPayload(frames::kRefusalType);
  if (attached && refusal.ParseFromString(*attached)) return refusal;
  refusal.set_step(StepOf(status.message()));
  if (absl::IsInvalidArgument(status)) refusal.set_reason(v1::Refusal::REASON_INVALID_REQUEST);
  if (absl::IsResourceExhausted(status)) refusal.set_reason(v1::Refusal::REASON_FIXED_LIMIT);
  if (absl::IsUnavailable(status)) refusal.set_reason(v1::Refusal::REASON_SERVER_BUSY);
  if (absl::IsUnauthenticated(status)) refusal.set_reason(v1::Refusal::REASON_BAD_TOKEN);
  return refusal;
}

}  // namespace

absl::Status Refuse(absl::Status status, v1::Refusal::Reason reason, std::int64_t size,
                    std::int64_t limit) {
  v1::Refusal refusal;
  refusal.set_reason(reason);
  refusal.set_size(size);
  refusal.set_limit(limit);
  status.SetPayload(frames::kRefusalType, refusal.SerializeAsCord());
  return status;
}

absl::Status NotKept(absl::Span<const std::string> digests) {
  v1::Refusal refusal;
  refusal.set_reason(v1::Refusal::REASON_NOT_KEPT);
  refusal.mutable_missing_digests()->Assign(digests.begin(), digests.end());
  const std::string listed = absl::StrJoin(digests, ", ", [](std::string* out, const auto& digest) {
    *out += absl::BytesToHexString(digest);
  });
  absl::Status status = absl::NotFoundError(
      absl::StrCat("the server keeps no tensor with the digest ", listed, "; send its data too"));
  status.SetPayload(frames::kRefusalType, refusal.SerializeAsCord());
  return status;
}

std::string EncodeStatusDetails(const absl::Status& status) {
  v1::StatusDetails details;
  details.set_code(status.raw_code());
  details.set_message(status.message());
  v1::StatusDetails::Detail& detail = *details.add_details();
  detail.set_type_url(frames::kRefusalType);
  *detail.mutable_value() = RefusalOf(status);
  return details.SerializeAsString();
}

std::string EncodeStreamFailure(const absl::Status& status) {
  v1::ComputeStreamResponse response;
  v1::ComputeStreamResponse::Failure& failure = *response.mutable_failure();
  failure.set_code(status.raw_code());
  failure.set_message(status.message());
  *failure.mutable_refusal() = RefusalOf(status);
  return response.SerializeAsString();
}

}  // namespace spectrad
