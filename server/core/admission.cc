#include "server/core/admission.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/batching/scheduler.h"
#include "server/codec/refusal.h"

namespace spectrad {
namespace {

// With gRPC 1.83, resident memory grows by 17 to 20 KB for each idle stream. The rest is for the
// failures that may wait in one.
constexpr std::int64_t kStreamBytes = std::int64_t{24} << 10;
// How long a large request may wait for its memory.
constexpr std::chrono::seconds kLongestWait{2};

// Enough for a client to copy one piece out and the next in, and to retry once.
constexpr std::chrono::milliseconds kLongestGapBetweenPieces{500};

// Enough for a client to keep several pieces of a large call under way.
constexpr std::int64_t kModestBufferBytes = std::int64_t{64} << 20;
constexpr std::string_view kSharedLimitName = "the share of --memory_budget_bytes for buffers";

constexpr auto kMessageLimit = v1::Refusal::REASON_MESSAGE_LIMIT;
constexpr auto kMemoryLimit = v1::Refusal::REASON_MEMORY_LIMIT;

absl::Status Check(v1::Refusal::Reason reason, std::string_view what, std::int64_t size,
                   std::string_view limit_name, std::int64_t limit) {
  if (size <= limit && size != kTooLarge) return absl::OkStatus();
  const std::string message =
      absl::StrCat(what, " would be ", size == kTooLarge ? "over 2^63" : absl::StrCat(size),
                   ", but ", limit_name, " is ", limit);
  return Refuse(absl::ResourceExhaustedError(message), reason, size, limit);
}

std::int64_t PlanBytes(const Backend& backend, const Program& program) {
  std::int64_t bytes = 0;
  for (const PlanKey& key : program.plan_keys()) bytes = AddSizes(bytes, backend.PlanBytes(key));
  return bytes;
}

}  // namespace

absl::Status ServerIsFull(std::string_view why) {
  return absl::UnavailableError(absl::StrCat("the server is full: ", why, "; try again"));
}

absl::Status ServerIsStopping() {
  return Refuse(absl::UnavailableError("the server is stopping; try another"),
                v1::Refusal::REASON_SERVER_STOPPING);
}

absl::StatusOr<Admission::AdmittedCall> Admission::AdmitCall(Session& session, CallKind kind,
                                                             std::string_view authorization,
                                                             absl::FunctionRef<bool()> find_room) {
  constexpr std::string_view kScheme = "Bearer ";
  Identity identity;
  if (absl::StartsWithIgnoreCase(authorization, kScheme)) {
    identity.token = DigestOfToken(authorization.substr(kScheme.size()));
  }
  return AdmitCall(session, kind, identity, find_room);
}

absl::StatusOr<Admission::AdmittedCall> Admission::AdmitCall(Session& session, CallKind kind,
                                                             const Identity& identity,
                                                             absl::FunctionRef<bool()> find_room) {
  AdmittedCall call;
  if (kind.open_to_all) return call;
  if (tokens_ != nullptr) {
    if (!identity.token) {
      return absl::UnauthenticatedError(
          "this server needs a token: send the metadata 'authorization: Bearer TOKEN'");
    }
    call.token = identity.token;
    ABSL_RETURN_IF_ERROR(CheckToken(call));
  }
  session.authenticated.store(true, std::memory_order_relaxed);
  // A piece may first need an explanation, a buffer or a connection, none of which computes.
  const bool continues = kind.piece == frames::Piece::kLater || !(kind.computes || kind.stream);
  if (draining_ && !(continues && ExpectsPieces())) return ServerIsStopping();
  if (!find_room()) return ServerIsFull("it has no room for another connection");
  if (kind.stream) {
    call.stream =
        ledger_.ReserveOverhead(session.streams, kStreamBytes, ledger_.max_overhead_bytes());
    if (call.stream == nullptr) return ServerIsFull("it has no room for another stream");
  }
  if (kind.computes && ledger_.HasHadItsShare(session.requests)) return ServerIsFull();
  if (kind.piece != frames::Piece::kNone) {
    ++open_pieces_;
    call.piece.reset(this);
  }
  return call;
}

bool Admission::ExpectsPieces() const {
  return open_pieces_ > 0 || Clock::now() - kLongestGapBetweenPieces < last_piece_end_.load();
}

std::optional<Tokens::Digest> Admission::DigestOfToken(std::string_view token) const {
  if (tokens_ == nullptr || token.empty()) return std::nullopt;
  return Tokens::DigestOf(token);
}

int Admission::RetryPauseMillis(const absl::Status& status) const {
  if (!absl::IsUnavailable(status) || draining_) return 0;
  // It is random, so that callers who were refused together do not come back together.
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_int_distribution(50, 250)(random);
}

absl::Status Admission::CheckToken(const AdmittedCall& call) const {
  if (!call.token || tokens_->Allow(*call.token)) return absl::OkStatus();
  return absl::UnauthenticatedError("the token is not one of this server's");
}

Ledger::Reservation Admission::ReserveFlowControl(Session& session) {
  // These stop at half of the budget, so that they leave room for new streams.
  return ledger_.ReserveOverhead(session.streams, limits_.flow_control_bytes(),
                                 ledger_.budget() / 2);
}

absl::StatusOr<Ledger::Reservation> Admission::ReserveBuffer(Session& session, std::int64_t bytes) {
  ABSL_RETURN_IF_ERROR(Check(kMemoryLimit, "the bytes of the buffer", bytes, kSharedLimitName,
                             limits_.shared_bytes()));
  // Large holders stop earlier, so that every session can get enough to send its calls in pieces.
  const std::int64_t budget = ledger_.budget();
  const bool modest = session.buffers.held + bytes <= std::min(kModestBufferBytes, budget / 32);
  Ledger::Reservation reserved = ledger_.ReserveOverhead(
      session.buffers, bytes, modest ? most_with_buffers() : budget / 16 * 9);
  if (reserved == nullptr) return ServerIsFull("it has no room for the buffer");
  return reserved;
}

absl::Status Admission::CheckCost(const Compiled& compiled) const {
  return Check(v1::Refusal::REASON_COST_LIMIT, "the request's cost",
               MultiplySizes(compiled.program.cost, compiled.rows), "--max_request_cost",
               limits_.max_request_cost);
}

absl::StatusOr<Admission::MemoryNeed> Admission::CheckLimits(const Compiled& compiled,
                                                             const Sizes& sizes) const {
  const Program& program = compiled.program;
  const std::string_view limit_name =
      sizes.local ? "the local socket's limit outside shared buffers" : "--max_message_bytes";
  const std::int64_t limit = sizes.local ? frames::kMaxTensorBytes : limits_.max_message_bytes;
  ABSL_RETURN_IF_ERROR(
      Check(kMessageLimit, "the bytes of the request's tensors", sizes.request, limit_name, limit));
  ABSL_RETURN_IF_ERROR(Check(kMessageLimit, "the bytes of the response's tensors", sizes.response,
                             limit_name, limit));
  ABSL_RETURN_IF_ERROR(CheckCost(compiled));
  ABSL_RETURN_IF_ERROR(Check(kMemoryLimit, "the bytes of the tensors in shared memory",
                             sizes.shared, kSharedLimitName, limits_.shared_bytes()));

  // Batches run in memory that the lanes keep. A row above their caps needs its own.
  const Backend::BatchLimits batches = backend_.batch_limits();
  MemoryNeed need = {sizes.request + sizes.response + sizes.copied + kRequestBytes, 0,
                     std::max(1, batches.lanes - 1)};
  if (RowsPerBatch(program, batches) == 0) {
    need.row_bytes = AddSizes(backend_.WorkingBytes(program, 1), PlanBytes(backend_, program));
    need.lanes = std::min<std::int64_t>(compiled.rows, batches.long_lanes);
  }
  // The buffers that hold its tensors, and its connection, are not for it to reserve.
  const std::int64_t budget =
      ledger_.budget() - (sizes.local ? sizes.shared + ledger_.budget() / 16 : 0);
  const std::int64_t device_share = batches.long_row_bytes;
  const bool on_host = device_share == kTooLarge;
  ABSL_RETURN_IF_ERROR(Check(kMemoryLimit, "the bytes of memory for the request",
                             AddSizes(need.message_bytes, on_host ? need.row_bytes : 0),
                             "the share of --memory_budget_bytes for admitted requests", budget));
  if (need.row_bytes == 0) {
    need.plan_bytes = std::min(PlanBytes(backend_, program), (budget - need.message_bytes) / 4);
  }
  if (on_host || need.row_bytes == 0) return need;

  // A row in a device's memory uses none of the host's. It reserves the same fraction of the budget
  // as it takes of the device's share, so that one ledger guards both.
  ABSL_RETURN_IF_ERROR(Check(kMemoryLimit, "the bytes of memory for one row", need.row_bytes,
                             "the server's share of the device's memory", device_share));
  const double fraction = static_cast<double>(need.row_bytes) / device_share;
  need.row_bytes =
      std::min<double>(std::ceil(fraction * ledger_.budget()), budget - need.message_bytes);
  return need;
}

Admission::Allowance Admission::Reserve(Session& session, const MemoryNeed& need) {
  int lanes = need.lanes;
  if (need.row_bytes > 0) {
    // Long rows run side by side only in memory that is plainly spare.
    const std::int64_t spare = (ledger_.available() - need.message_bytes) / 4;
    lanes = std::clamp<std::int64_t>(spare / need.row_bytes, 1, need.lanes);
  }
  const std::int64_t bytes = need.message_bytes + need.plan_bytes + lanes * need.row_bytes;
  return {ledger_.Reserve(session.requests, bytes), lanes};
}

bool Admission::StartWaiting(Session& session, const MemoryNeed& need) {
  return ledger_.StartWaiting(session.requests, need.least());
}

Admission::Allowance Admission::AwaitRoom(const MemoryNeed& need, Clock::time_point deadline) {
  return {ledger_.AwaitRoom(std::min(deadline, Clock::now() + kLongestWait)),
          need.row_bytes > 0 ? 1 : need.lanes};
}

}  // namespace spectrad
