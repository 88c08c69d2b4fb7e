#ifndef SPECTRAD_SERVER_BATCHING_ADMISSION_H_
#define SPECTRAD_SERVER_BATCHING_ADMISSION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "kernels/program/compile.h"
#include "server/batching/ledger.h"

namespace spectrad {

// Each is set by the server's flag of the same name.
struct Limits {
  std::int64_t max_message_bytes = std::int64_t{1} << 30;
  std::int64_t memory_budget_bytes = std::int64_t{4} << 30;
  // Several times that of a 1 GiB Welch estimate at 90% overlap.
  std::int64_t max_request_cost = 2'000'000'000'000;
};

// Checks requests against the limits before anything large is allocated. Thread-safe.
class Admission {
 public:
  // The memory that a request holds until it is answered.
  struct Pass {
    Ledger::Reservation reservation;
    // The reservation covers this many pieces at once.
    int max_lanes = 1;
  };

  Admission(const Backend& backend, const Limits& limits)
      : backend_(backend), limits_(limits), ledger_(limits.memory_budget_bytes) {}

  // Returns RESOURCE_EXHAUSTED if an idle server would refuse the request too, and UNAVAILABLE if
  // there is no room for it now. The sizes are those of the tensors in the two messages.
  absl::StatusOr<Pass> Admit(const Compiled& compiled, std::int64_t request_bytes,
                             std::int64_t response_bytes);

  const Limits& limits() const { return limits_; }

 private:
  const Backend& backend_;
  const Limits limits_;
  Ledger ledger_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_ADMISSION_H_
