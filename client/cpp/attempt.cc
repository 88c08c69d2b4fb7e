#include "client/cpp/attempt.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/client.h"
#include "proto/frames.h"

namespace spectrad {

std::optional<v1::Refusal> RefusalOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(frames::kRefusalType);
  if (v1::Refusal refusal; payload && refusal.ParseFromString(*payload)) return refusal;
  return std::nullopt;
}

namespace client_internal {

Deadline Deadline::After(absl::Duration timeout) {
  if (timeout == absl::InfiniteDuration()) return {absl::InfiniteFuture(), timeout};
  return {absl::Now() + timeout, timeout};
}

bool Deadline::HasPassed() const { return time != absl::InfiniteFuture() && time <= absl::Now(); }

absl::Status StatusFromServer(int code, std::string_view message, std::string_view details) {
  absl::Status status(static_cast<absl::StatusCode>(code), message);
  if (status.ok()) return status;
  if (v1::StatusDetails parsed; parsed.ParseFromString(details)) {
    for (const v1::StatusDetails::Detail& detail : parsed.details()) {
      if (detail.type_url() == frames::kRefusalType) return WithRefusal(status, detail.value());
    }
  }
  return status;
}

absl::Status WithRefusal(absl::Status status, const v1::Refusal& refusal) {
  status.SetPayload(frames::kRefusalType, refusal.SerializeAsCord());
  return status;
}

v1::Refusal::Reason ReasonOf(const absl::Status& status) {
  const std::optional<v1::Refusal> refusal = RefusalOf(status);
  return refusal ? refusal->reason() : v1::Refusal::REASON_UNSPECIFIED;
}

bool IsTooLarge(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return false;
  // gRPC refuses a message far over the server's limit by itself, and gives no reason.
  const std::optional<v1::Refusal> refusal = RefusalOf(status);
  return !refusal || refusal->reason() == v1::Refusal::REASON_MESSAGE_LIMIT ||
         refusal->reason() == v1::Refusal::REASON_MEMORY_LIMIT;
}

absl::Status OverMessageLimit(std::int64_t bytes, std::int64_t limit, std::string_view limit_name) {
  v1::Refusal refusal;
  refusal.set_reason(v1::Refusal::REASON_MESSAGE_LIMIT);
  refusal.set_size(bytes);
  refusal.set_limit(limit);
  return WithRefusal(absl::ResourceExhaustedError(absl::StrCat(
                         "the request has ", bytes, " bytes, but ", limit_name, " is ", limit)),
                     refusal);
}

absl::Status TimedOut(std::string_view address, const Deadline& deadline) {
  return absl::DeadlineExceededError(absl::StrCat("no answer from ", address,
                                                  " within the timeout of ",
                                                  absl::FormatDuration(deadline.timeout)));
}

absl::Status Malformed(std::string_view field, std::string_view why) {
  return absl::InternalError(
      absl::StrCat("the server's response is malformed: ", field, ": ", why));
}

}  // namespace client_internal
}  // namespace spectrad
