#include "client/cpp/stream_window.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "client/cpp/pieces.h"
#include "client/cpp/trip.h"

namespace spectrad::client_internal {
namespace {

// How far writing may run ahead of the receiver. Two inputs of any size may always overlap.
constexpr int kWindowInputs = 1024;
constexpr std::int64_t kWindowBytes = 64 << 20;

}  // namespace

StreamWindow::StreamWindow(std::shared_ptr<Connection> connection, v1::ComputeRequest steps,
                           absl::Duration timeout, Client::Stream::Receiver receiver)
    : connection_(std::move(connection)),
      steps_(std::move(steps)),
      timeout_(timeout),
      receiver_(std::move(receiver)) {
  deliverer_ = std::thread(&StreamWindow::Deliver, this);
}

StreamWindow::~StreamWindow() { Finish().IgnoreError(); }

absl::Status StreamWindow::Write(const TensorView& input) {
  const auto message = std::make_shared<v1::ComputeStreamRequest>();
  *message->mutable_request() = steps_;
  *message->mutable_request()->mutable_input() = ToProto(input);
  const std::int64_t bytes = message->ByteSizeLong();
  const bool fits = bytes <= kMaxRequestBytes;

  std::unique_lock lock(mutex_);
  const auto can_go_on = [&] { return fits && call_ != nullptr && !call_->end(); };
  changed_.wait(lock, [&] {
    return inputs_.empty() || (can_go_on() && inputs_.size() < kWindowInputs &&
                               (inputs_.size() < 2 || bytes_ < kWindowBytes));
  });
  ABSL_RETURN_IF_ERROR(failure_);
  if (finishing_) return absl::FailedPreconditionError("the stream has been finished");
  if (inputs_.empty() && !can_go_on()) {
    call_ = fits ? std::make_unique<StreamCall>(*connection_) : nullptr;
    paused_ = false;
  }
  if (fits) call_->Send(message);
  inputs_.push_back(message);
  bytes_ += bytes;
  changed_.notify_all();
  return absl::OkStatus();
}

absl::Status StreamWindow::Finish() {
  std::call_once(finished_, [this] {
    std::unique_lock lock(mutex_);
    finishing_ = true;
    changed_.notify_all();
    lock.unlock();
    deliverer_.join();
    lock.lock();
    call_.reset();
  });
  const std::lock_guard lock(mutex_);
  return failure_;
}

void StreamWindow::Deliver() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return finishing_ || !inputs_.empty(); });
    if (inputs_.empty()) return;
    const v1::ComputeStreamRequest& input = *inputs_.front();
    StreamCall* const call = call_.get();
    absl::Status status = failure_;
    lock.unlock();

    absl::StatusOr<Client::Result> result = status.ok() ? Await(input.request(), call) : status;
    status = result.status();
    if (receiver_) receiver_(std::move(result));

    lock.lock();
    if (!absl::IsInvalidArgument(status) && !absl::IsResourceExhausted(status)) {
      failure_.Update(status);
    }
    bytes_ -= input.ByteSizeLong();
    inputs_.pop_front();
    changed_.notify_all();
  }
}

absl::StatusOr<Client::Result> StreamWindow::Await(const v1::ComputeRequest& request,
                                                   StreamCall* call) {
  const Deadline deadline = Deadline::After(timeout_);
  std::optional<v1::ComputeStreamResponse> answer;
  std::optional<Connection::Attempt> setback;
  if (call != nullptr) answer = call->Receive(deadline.time);
  if (answer && !answer->has_failure()) {
    ABSL_ASSIGN_OR_RETURN(Results results, TakeResults(request, *answer->mutable_response()));
    return std::move(results.front());
  }
  if (answer) {
    absl::Status status(static_cast<absl::StatusCode>(answer->failure().code()),
                        answer->failure().message());
    if (status.ok()) return Malformed("failure", "its code is OK");
    if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return status;
    setback = {.status = status, .may_retry = true};
  } else if (call != nullptr) {
    setback = call->end();
    if (!setback || absl::Now() >= deadline.time) return connection_->TimedOut(deadline);
    if (std::exchange(paused_, true)) setback.reset();
  }
  if (setback) connection_->RevealRefusal(*setback, request, deadline);
  if (setback && absl::IsUnavailable(setback->status) &&
      !connection_->Pause(*setback, /*failures=*/1, absl::Now(), deadline)) {
    return setback->status;
  }

  const TensorView input = ViewOf(request.input());
  ABSL_ASSIGN_OR_RETURN(Results results,
                        RunInPieces(*connection_, Rpc::kCompute, input, steps_, deadline));
  return std::move(results.front());
}

}  // namespace spectrad::client_internal
