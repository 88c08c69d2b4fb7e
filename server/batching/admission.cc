#include "server/batching/admission.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/batching/scheduler.h"

namespace spectrad {
namespace {

absl::Status Check(std::string_view what, std::int64_t size, std::string_view limit_name,
                   std::int64_t limit) {
  if (size <= limit && size != kTooLarge) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " would be ", size == kTooLarge ? "over 2^63" : absl::StrCat(size),
                   ", but ", limit_name, " is ", limit));
}

std::int64_t RowBytes(const Backend& backend, const Program& program) {
  std::int64_t bytes = backend.WorkingBytes(program, 1);
  for (const PlanKey& key : program.plan_keys()) bytes = AddSizes(bytes, backend.PlanBytes(key));
  return bytes;
}

}  // namespace

absl::StatusOr<Admission::Pass> Admission::Admit(const Compiled& compiled,
                                                 std::int64_t request_bytes,
                                                 std::int64_t response_bytes) {
  const Program& program = compiled.program;
  ABSL_RETURN_IF_ERROR(Check("the bytes of the request's tensors", request_bytes,
                             "--max_message_bytes", limits_.max_message_bytes));
  ABSL_RETURN_IF_ERROR(Check("the bytes of the response's tensors", response_bytes,
                             "--max_message_bytes", limits_.max_message_bytes));
  ABSL_RETURN_IF_ERROR(Check("the request's cost", MultiplySizes(program.cost, compiled.rows),
                             "--max_request_cost", limits_.max_request_cost));

  // Batches run in memory that the lanes keep. A row above their caps needs its own.
  const Backend::Appetite appetite = backend_.appetite();
  const bool long_rows = RowsPerBatch(program, appetite) == 0;
  const std::int64_t row_bytes = long_rows ? RowBytes(backend_, program) : 0;
  const std::int64_t message_bytes = request_bytes + response_bytes;
  ABSL_RETURN_IF_ERROR(Check("the bytes of memory for the request",
                             AddSizes(message_bytes, row_bytes), "--memory_budget_bytes",
                             limits_.memory_budget_bytes));
  ABSL_RETURN_IF_ERROR(Check("the bytes of memory for one row", row_bytes, "the device's memory",
                             backend_.device().memory_bytes));

  Pass pass = {{}, appetite.lanes};
  if (long_rows) {
    // Rows run side by side only in memory that is plainly spare.
    const std::int64_t spare =
        std::min(ledger_.available() - message_bytes, backend_.device().memory_bytes) / 4;
    pass.max_lanes = std::clamp<std::int64_t>(
        spare / row_bytes, 1, std::min<std::int64_t>(compiled.rows, appetite.long_lanes));
  }
  const std::int64_t bytes = message_bytes + pass.max_lanes * row_bytes;
  pass.reservation = ledger_.Reserve(bytes);
  if (pass.reservation == nullptr) {
    return absl::UnavailableError(absl::StrCat("the server is full: other requests hold the ",
                                               bytes, " bytes that this one needs; try again"));
  }
  return pass;
}

}  // namespace spectrad
