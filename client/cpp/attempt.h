// One try at a call, on either transport: when it must end, and how it ended.

#ifndef SPECTRAD_CLIENT_CPP_ATTEMPT_H_
#define SPECTRAD_CLIENT_CPP_ATTEMPT_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad::client_internal {

// When a call must end, and the timeout that this came from.
struct Deadline {
  static Deadline After(absl::Duration timeout);

  bool HasPassed() const;

  absl::Time time;
  absl::Duration timeout;
};

struct Attempt {
  bool ok() const { return status.ok(); }

  absl::Status status = {};
  bool may_retry = false;
  // The pause that the server asked for.
  std::optional<absl::Duration> pushback = {};
  // It ended without an answer from a server, as when one dies.
  bool cut_off = false;
  // No connection could be made.
  bool unreachable = false;
  // The client has changed what made it fail, so the next needs no pause and is not a retry.
  bool repeat_now = false;
  // There was no shared buffer for its tensors.
  bool short_of_memory = false;
};

// The status for a code and a message from the server, with the refusal in its serialized
// StatusDetails.
absl::Status StatusFromServer(int code, std::string_view message, std::string_view details);
absl::Status WithRefusal(absl::Status status, const v1::Refusal& refusal);
// REASON_UNSPECIFIED if the status has no refusal.
v1::Refusal::Reason ReasonOf(const absl::Status& status);
// Whether smaller pieces might succeed.
bool IsTooLarge(const absl::Status& status);

// The error that a server would give a request of `bytes`, which is over `limit`.
absl::Status OverMessageLimit(std::int64_t bytes, std::int64_t limit,
                              std::string_view limit_name = "the server's --max_message_bytes");
absl::Status TimedOut(std::string_view address, const Deadline& deadline);
absl::Status Malformed(std::string_view field, std::string_view why);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_ATTEMPT_H_
