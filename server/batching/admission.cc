#include "server/batching/admission.h"

#include <algorithm>
#include <cmath>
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

std::int64_t PlanBytes(const Backend& backend, const Program& program) {
  std::int64_t bytes = 0;
  for (const PlanKey& key : program.plan_keys()) bytes = AddSizes(bytes, backend.PlanBytes(key));
  return bytes;
}

}  // namespace

absl::StatusOr<Admission::Need> Admission::Weigh(const Compiled& compiled,
                                                 std::int64_t request_bytes,
                                                 std::int64_t response_bytes) const {
  const Program& program = compiled.program;
  ABSL_RETURN_IF_ERROR(Check("the bytes of the request's tensors", request_bytes,
                             "--max_message_bytes", limits_.max_message_bytes));
  ABSL_RETURN_IF_ERROR(Check("the bytes of the response's tensors", response_bytes,
                             "--max_message_bytes", limits_.max_message_bytes));
  ABSL_RETURN_IF_ERROR(Check("the request's cost", MultiplySizes(program.cost, compiled.rows),
                             "--max_request_cost", limits_.max_request_cost));

  // Batches run in memory that the lanes keep. A row above their caps needs its own.
  const Backend::Appetite appetite = backend_.appetite();
  Need need = {request_bytes + response_bytes + kRequestBytes, 0, std::max(1, appetite.lanes - 1)};
  if (RowsPerBatch(program, appetite) == 0) {
    need.row_bytes = AddSizes(backend_.WorkingBytes(program, 1), PlanBytes(backend_, program));
    need.lanes = std::min<std::int64_t>(compiled.rows, appetite.long_lanes);
  }
  const std::int64_t budget = ledger_.budget();
  const std::int64_t device_share = appetite.long_row_bytes;
  const bool on_host = device_share == kTooLarge;
  ABSL_RETURN_IF_ERROR(Check("the bytes of memory for the request",
                             AddSizes(need.message_bytes, on_host ? need.row_bytes : 0),
                             "the share of --memory_budget_bytes for admitted requests", budget));
  if (need.row_bytes == 0) {
    need.plan_bytes = std::min(PlanBytes(backend_, program), (budget - need.message_bytes) / 4);
  }
  if (on_host || need.row_bytes == 0) return need;

  // A row in a device's memory uses none of the host's. It reserves the same fraction of the budget
  // as it takes of the device's share, so that one ledger guards both.
  ABSL_RETURN_IF_ERROR(Check("the bytes of memory for one row", need.row_bytes,
                             "the server's share of the device's memory", device_share));
  const double fraction = static_cast<double>(need.row_bytes) / device_share;
  need.row_bytes = std::min<double>(std::ceil(fraction * budget), budget - need.message_bytes);
  return need;
}

Admission::Claim Admission::ClaimFor(const Need& need) const {
  if (need.row_bytes == 0) return {need.message_bytes + need.plan_bytes, need.lanes};
  // Rows run side by side only in memory that is plainly spare.
  const std::int64_t spare = (ledger_.available() - need.message_bytes) / 4;
  const int lanes = std::clamp<std::int64_t>(spare / need.row_bytes, 1, need.lanes);
  return {need.message_bytes + lanes * need.row_bytes, lanes};
}

}  // namespace spectrad
