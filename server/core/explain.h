// The RPCs that compute nothing. Each takes its request's bytes, and returns its response's.
// `local` says whether the request came through the local socket.

#ifndef SPECTRAD_SERVER_CORE_EXPLAIN_H_
#define SPECTRAD_SERVER_CORE_EXPLAIN_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/core/request.h"

namespace spectrad {

absl::StatusOr<std::string> Explain(const Core& core, const MessageBytes& message, bool local);
absl::StatusOr<std::string> Describe(const Core& core, const MessageBytes& message, bool local);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_EXPLAIN_H_
