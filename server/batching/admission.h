#ifndef SPECTRAD_SERVER_BATCHING_ADMISSION_H_
#define SPECTRAD_SERVER_BATCHING_ADMISSION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "kernels/program/compile.h"
#include "server/batching/ledger.h"
#include "server/batching/limits.h"

namespace spectrad {

// Checks requests against the limits before anything large is allocated. Thread-safe.
class Admission {
 public:
  // What a call and a job take besides their messages.
  static constexpr std::int64_t kRequestBytes = std::int64_t{16} << 10;

  // What a request must reserve in the ledger. It depends on the request's header alone.
  struct Need {
    std::int64_t message_bytes = 0;
    // For each row that is running; 0 if rows run in the memory that the lanes keep.
    std::int64_t row_bytes = 0;
    // How many pieces could run at once.
    int lanes = 1;
    // For plans that the job may keep alive after the cache has dropped them; a row has its own.
    std::int64_t plan_bytes = 0;
  };

  // A need, with as many lanes as there is spare memory for.
  struct Claim {
    std::int64_t bytes = 0;
    int lanes = 1;
  };

  Admission(const Backend& backend, const Limits& limits)
      : backend_(backend), limits_(limits), ledger_(limits.admitted_bytes()) {}

  // Returns RESOURCE_EXHAUSTED if even an idle server must refuse the request. The sizes are those
  // of the tensors in the two messages.
  absl::StatusOr<Need> Weigh(const Compiled& compiled, std::int64_t request_bytes,
                             std::int64_t response_bytes) const;

  Claim ClaimFor(const Need& need) const;

  const Limits& limits() const { return limits_; }
  Ledger& ledger() { return ledger_; }

 private:
  const Backend& backend_;
  const Limits limits_;
  Ledger ledger_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_BATCHING_ADMISSION_H_
