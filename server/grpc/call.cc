#include "server/grpc/call.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "grpc/grpc.h"
#include "grpc/support/time.h"
#include "server/codec/refusal.h"
#include "server/grpc/burst.h"
#include "server/grpc/engine.h"

namespace spectrad {
namespace {

std::string_view MetadataOf(const grpc::CallbackServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

Admission::CallKind KindOf(const Call::Arguments& arguments) {
  Admission::CallKind kind = arguments.kind;
  if (!kind.computes || kind.stream) return kind;
  const std::string_view piece = MetadataOf(arguments.context, frames::kPieceMetadata);
  if (!piece.empty()) kind.piece = piece == "2" ? frames::Piece::kLater : frames::Piece::kEarly;
  return kind;
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message()),
          EncodeStatusDetails(status)};
}

}  // namespace

Call::Call(const Arguments& arguments)
    : context_(arguments.context),
      shared_(arguments.shared),
      kind_(KindOf(arguments)),
      label_(arguments.label),
      connection_(shared_.connections.Find(ConnectionNumberOf(context_.peer()))) {
  ++shared_.open_calls;
}

Call::~Call() {
  if (admission_.stream != nullptr) --shared_.open_streams;
  // The server may be destroyed as soon as it has no open calls.
  flow_control_.reset();
  admission_ = {};
  --shared_.open_calls;
}

void Call::Open(const std::shared_ptr<Call>& self) {
  {
    const Lock lock(mutex_);
    self_ = self;
  }
  Admission& admission = core().admission;
  const std::int64_t flow_control_bytes = admission.limits().flow_control_bytes();
  absl::StatusOr<Admission::AdmittedCall> admitted = admission.AdmitCall(
      connection_->session(), kind_, MetadataOf(context_, "authorization"),
      [&] { return connection_->has_room() || shared_.connections.limit().Admit(connection_); });
  if (!admitted.ok()) {
    connection_->Refused(flow_control_bytes);
    Count(admitted.status());
    return End(admitted.status());
  }
  admission_ = *std::move(admitted);
  admitted_ = true;
  if (admission_.stream != nullptr) ++shared_.open_streams;
  // gRPC holds the read back until Begin() has returned, so this may come before Enter().
  StartRead(&incoming_);
  connection_->Enter(self, kind_.stream ? flow_control_bytes : 0, Clock::now(), handle_);
  // The server may have gone through its calls just before this one entered.
  if (admission.draining()) Burst::AddCallback([self] { self->Drain(); });
}

void Call::OnDone() {
  if (admitted_) connection_->Leave(handle_);
  std::shared_ptr<Call> last;
  const Lock lock(mutex_);
  last.swap(self_);
}

void Call::Cancel(const absl::Status& why) {
  const Lock lock(mutex_);
  if (self_ == nullptr) return;
  // The context's own TryCancel() cannot give the client a reason.
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                               std::string(why.message()).c_str(), nullptr);
}

MessageBytes Call::TakeMessage() {
  auto owner = std::make_shared<std::vector<grpc::Slice>>();
  MessageBytes::Slices slices;
  if (incoming_.Dump(owner.get()).ok()) {
    for (const grpc::Slice& slice : *owner) {
      slices.emplace_back(reinterpret_cast<const std::byte*>(slice.begin()), slice.size());
    }
  }
  incoming_.Clear();
  MessageBytes message(std::move(slices), std::move(owner));
  connection_->Delivered(handle_, message.size());
  if (core().metrics != nullptr) core().metrics->CountReceived(label_, message.size());
  return message;
}

absl::Status Call::ReadFailure() const {
  if (IsCancelled()) return absl::CancelledError("the call was cancelled");
  return absl::InvalidArgumentError("the call ended without a request message");
}

void Call::ReadAgain() {
  if (std::exchange(flow_control_is_arriving_, false)) {
    connection_->SetPause(handle_, UploadEstimate::Pause::kNone);
  }
  connection_->ReadAgain(handle_, Clock::now());
  StartRead(&incoming_);
}

void Call::HoldFlowControlBytes() {
  if (flow_control_ != nullptr || flow_control_is_arriving_) return;
  flow_control_ = core().admission.ReserveFlowControl(connection_->session());
  flow_control_is_arriving_ = flow_control_ == nullptr;
  connection_->SetPause(handle_, flow_control_is_arriving_ ? UploadEstimate::Pause::kArriving
                                                           : UploadEstimate::Pause::kInLedger);
}

void Call::ReleaseFlowControlBytes() {
  if (flow_control_ == nullptr) return;
  connection_->SetPause(handle_, UploadEstimate::Pause::kNone);
  flow_control_.reset();
}

void Call::SetOutgoing(const grpc::Slice& message) {
  if (core().metrics != nullptr) core().metrics->CountSent(label_, message.size());
  handle_->sending = Clock::now();
  grpc::ByteBuffer(&message, 1).Swap(&outgoing_);
}

void Call::Write(const grpc::Slice& message, bool more_follows) {
  SetOutgoing(message);
  grpc::WriteOptions options;
  // With the hint, gRPC would never complete the first write, which carries the headers.
  if (std::exchange(has_written_, true) && more_follows) options.set_buffer_hint();
  StartWrite(&outgoing_, options);
}

void Call::Written() {
  outgoing_.Clear();
  handle_->sending = Clock::time_point::max();
}

void Call::End(const absl::Status& status) {
  if (const int pause = core().admission.RetryPauseMillis(status); pause > 0) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", absl::StrCat(pause));
  }
  // Even a status can be stuck behind a socket that nobody reads.
  if (admitted_) handle_->sending = Clock::now();
  Finish(ToGrpc(status));
}

void Call::EndWith(const grpc::Slice& message, const absl::Status& status) {
  SetOutgoing(message);
  StartWriteAndFinish(&outgoing_, {}, ToGrpc(status));
}

void Call::Count(const absl::Status& status) const {
  if (core().metrics != nullptr) core().metrics->CountRequest(label_, status.code());
}

Caller Call::caller() const {
  Caller caller = {.cancelled = &cancelled_};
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

std::string Call::certificate() const {
  const std::shared_ptr<const grpc::AuthContext> auth = context_.auth_context();
  if (auth == nullptr) return "";
  const std::vector<grpc::string_ref> pems = auth->FindPropertyValues("x509_pem_cert");
  return pems.empty() ? "" : std::string(pems[0].data(), pems[0].size());
}

Identity Call::identity() const {
  Identity identity = {.token = admission_.token};
  if (const std::string pem = certificate(); !pem.empty()) {
    identity.certificate = Tokens::DigestOf(pem);
  }
  return identity;
}

void UnaryCall::OnReadDone(bool ok) {
  if (!reading_.exchange(false)) return;
  if (ok) return OnRequest(TakeMessage());
  Answer(ReadFailure());
}

void UnaryCall::StopReading(const absl::Status& why) {
  if (reading_.exchange(false)) Answer(why);
}

void UnaryCall::Answer(const absl::StatusOr<grpc::Slice>& response) {
  Count(response.status());
  if (!response.ok()) return End(response.status());
  EndWith(*response);
}

absl::StatusOr<grpc::Slice> ToSlice(absl::StatusOr<ResponseBytes> response) {
  if (!response.ok()) return response.status();
  auto& [memory, message] = *response;
  return grpc::Slice(message.data(), message.size(), memory.get_deleter(), memory.release());
}

void StartInBurst(Request& request, Batcher& batcher) {
  if (std::optional<Job> job = request.Start()) Burst::AddJob(batcher, *std::move(job));
}

}  // namespace spectrad
