#include "server/rpc/call.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "grpc/support/time.h"
#include "kernels/threads/burst.h"

namespace spectrad {
namespace {

// With gRPC 1.83, resident memory grows by 17 to 20 KB for each idle stream. The rest is for the
// failures that may wait in one.
constexpr std::int64_t kStreamBytes = std::int64_t{24} << 10;

absl::StatusOr<Tokens::Digest> TokenOf(const grpc::CallbackServerContext& context) {
  constexpr std::string_view kScheme = "Bearer ";
  const auto found = context.client_metadata().find("authorization");
  if (found != context.client_metadata().end()) {
    const std::string_view value(found->second.data(), found->second.size());
    if (absl::StartsWithIgnoreCase(value, kScheme)) {
      return Tokens::DigestOf(value.substr(kScheme.size()));
    }
  }
  return absl::UnauthenticatedError(
      "this server needs a token: send the metadata 'authorization: Bearer TOKEN'");
}

// Spread out, so that callers who were refused together do not come back together.
std::string PushbackMillis() {
  thread_local std::minstd_rand random(std::random_device{}());
  return absl::StrCat(std::uniform_int_distribution(50, 250)(random));
}

}  // namespace

absl::Status ServerIsStopping() {
  return absl::UnavailableError("the server is stopping; try another");
}

Call::Call(const Setting& setting)
    : Reactor(setting.context.c_call(), setting.release),
      context_(setting.context),
      gate_(setting.gate),
      method_(setting.method),
      connection_(gate_.connections.Find(context_.peer())) {
  ++gate_.open_calls;
}

void Call::Open(std::shared_ptr<Call> self) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  self_ = std::move(self);
  const absl::Status status = [&]() -> absl::Status {
    if (method_ == Metrics::Method::kHealth) return absl::OkStatus();
    if (gate_.tokens != nullptr) {
      ABSL_ASSIGN_OR_RETURN(token_, TokenOf(context_));
    }
    ABSL_RETURN_IF_ERROR(CheckToken());
    connection_->Trust();
    if (gate_.draining) return ServerIsStopping();
    if (!connection_->admitted() && !gate_.connections.limit().Admit(connection_)) {
      return absl::UnavailableError(
          "the server is full: it has no room for another connection; try again");
    }
    ABSL_RETURN_IF_ERROR(IsStream() ? ReserveStream() : absl::OkStatus());
    return Accept();
  }();
  if (!status.ok()) {
    connection_->Refused(gate_.window_bytes);
    Count(status);
    return End(status);
  }
  entered_ = true;
  connection_->Enter(self_, IsStream() ? gate_.window_bytes : 0, Clock::now(), place_);
  if (!MayBeBrief()) Watch();
  StartRead();
  // The server may have gone through its calls just before this one entered.
  if (gate_.draining) Burst::Defer(Burst::kCallbacks, [self = self_] { self->Drain(); });
}

absl::Status Call::ReserveStream() {
  stream_ = gate_.ledger.ReserveStream(connection_->stream_account(), kStreamBytes);
  if (stream_ == nullptr) {
    return absl::UnavailableError(
        "the server is full: it has no room for another stream; try again");
  }
  ++gate_.open_streams;
  return absl::OkStatus();
}

void Call::HoldWindow() {
  if (window_ != nullptr || window_is_arriving_) return;
  window_ = gate_.ledger.ReserveWindow(connection_->stream_account(), gate_.window_bytes);
  window_is_arriving_ = window_ == nullptr;
  connection_->CountWindow(
      place_, window_is_arriving_ ? Connection::Window::kArriving : Connection::Window::kInLedger);
}

void Call::ReleaseWindow() {
  if (window_ == nullptr) return;
  connection_->CountWindow(place_, Connection::Window::kNone);
  window_.reset();
}

void Call::OnDone() {
  if (entered_) connection_->Leave(place_);
  std::shared_ptr<Call> last;
  const std::lock_guard lock(mutex_);
  last.swap(self_);
}

void Call::Cancel(const absl::Status& why) {
  const Burst burst;
  const std::lock_guard lock(mutex_);
  if (self_ != nullptr) TryCancel(why);
}

absl::Status Call::CheckToken() const {
  if (!token_ || gate_.tokens->Allow(*token_)) return absl::OkStatus();
  return absl::UnauthenticatedError("the token is not one of this server's");
}

MessageBytes Call::TakeMessage() {
  MessageBytes message = TakeRead();
  connection_->Delivered(place_, message.size());
  if (gate_.metrics != nullptr) gate_.metrics->CountReceived(method_, message.size());
  return message;
}

void Call::ReadAgain() {
  if (std::exchange(window_is_arriving_, false)) {
    connection_->CountWindow(place_, Connection::Window::kNone);
  }
  connection_->ReadAgain(place_, Clock::now());
  StartRead();
}

void Call::NoteResponse(const grpc::Slice& message) {
  if (gate_.metrics != nullptr) gate_.metrics->CountSent(method_, message.size());
  place_->sending = Clock::now();
}

void Call::Write(const grpc::Slice& message, bool more_follows) {
  NoteResponse(message);
  StartWrite(message, more_follows);
}

void Call::Written() { place_->sending = Clock::time_point::max(); }

void Call::End(const absl::Status& status) {
  const bool push_back = absl::IsUnavailable(status) && !gate_.draining;
  // Even a status can be stuck behind a socket that nobody reads.
  if (entered_) place_->sending = Clock::now();
  Finish(nullptr, status, push_back ? PushbackMillis() : "");
}

void Call::EndWith(const grpc::Slice& message, const absl::Status& status) {
  NoteResponse(message);
  Finish(&message, status, "");
}

void Call::Count(const absl::Status& status) const {
  if (gate_.metrics != nullptr) gate_.metrics->CountRequest(method_, status.code());
}

Caller Call::caller() const {
  Caller caller = {.id = reinterpret_cast<std::uintptr_t>(connection_.get()),
                   .cancelled = &cancelled()};
  // A deadline further off than this might not fit the clock.
  constexpr std::chrono::seconds kFarOff = std::chrono::years(1);
  const gpr_timespec deadline = gpr_convert_clock_type(context_.raw_deadline(), GPR_TIMESPAN);
  if (deadline.tv_sec < kFarOff.count()) {
    caller.deadline = Clock::now() +
                      std::chrono::seconds(std::max<std::int64_t>(deadline.tv_sec, -1)) +
                      std::chrono::nanoseconds(deadline.tv_nsec);
  }
  return caller;
}

void UnaryCall::OnReadDone(bool ok) {
  if (!reading_.exchange(false)) return;
  if (ok) return OnRequest(TakeMessage());
  Answer(ReadFailure());
}

void UnaryCall::StopReading(const absl::Status& why) {
  if (reading_.exchange(false)) Answer(why);
}

void UnaryCall::Answer(absl::StatusOr<grpc::Slice> response) {
  Count(response.status());
  if (!response.ok()) return End(response.status());
  EndWith(*response);
}

absl::Status Call::ReadFailure() const {
  if (IsCancelled()) return absl::CancelledError("the call was cancelled");
  return absl::InvalidArgumentError("the call ended without a request message");
}

}  // namespace spectrad
