#include "client/cpp/stream_queue.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "client/cpp/pieces.h"

namespace spectrad::client_internal {
namespace {

// How far writing may run ahead of the receiver. Two inputs of any size may always overlap.
constexpr int kMaxInputsInFlight = 1024;
constexpr std::int64_t kMaxBytesInFlight = 64 << 20;

}  // namespace

StreamQueue::StreamQueue(std::shared_ptr<Connection> connection, v1::ComputeRequest steps,
                         absl::Duration timeout, Client::Stream::Receiver receiver)
    : connection_(std::move(connection)),
      steps_(std::move(steps)),
      timeout_(timeout),
      receiver_(std::move(receiver)) {
  deliverer_ = std::thread(&StreamQueue::Deliver, this);
}

StreamQueue::~StreamQueue() { Finish().IgnoreError(); }

absl::Status StreamQueue::Write(const TensorView& input) {
  const auto message = std::make_shared<v1::ComputeStreamRequest>();
  *message->mutable_request() = steps_;
  *message->mutable_request()->mutable_input() = ToProto(input);
  const std::int64_t bytes = message->ByteSizeLong();
  const bool fits = bytes <= kMaxRequestBytes;

  const Lock lock(mutex_);
  while (!inputs_.empty() && !(fits && HasRoom())) changed_.wait(mutex_);
  ABSL_RETURN_IF_ERROR(failure_);
  if (finishing_) return absl::FailedPreconditionError("the stream has been finished");
  if (inputs_.empty() && !(fits && HasRoom())) {
    call_ = fits ? std::make_unique<StreamCall>(*connection_) : nullptr;
    paused_ = false;
  }
  if (fits) call_->Send(message);
  inputs_.push_back(message);
  bytes_ += bytes;
  changed_.notify_all();
  return absl::OkStatus();
}

bool StreamQueue::HasRoom() const {
  return call_ != nullptr && !call_->end() && inputs_.size() < kMaxInputsInFlight &&
         (inputs_.size() < 2 || bytes_ < kMaxBytesInFlight);
}

absl::Status StreamQueue::Finish() {
  std::call_once(finished_, [this] {
    mutex_.lock();
    finishing_ = true;
    changed_.notify_all();
    mutex_.unlock();
    deliverer_.join();
  });
  const Lock lock(mutex_);
  call_.reset();
  return failure_;
}

void StreamQueue::Deliver() {
  const Lock lock(mutex_);
  while (true) {
    while (!finishing_ && inputs_.empty()) changed_.wait(mutex_);
    if (inputs_.empty()) return;
    const v1::ComputeStreamRequest& input = *inputs_.front();
    StreamCall* const call = call_.get();
    absl::Status status = failure_;
    mutex_.unlock();

    absl::StatusOr<Client::Result> result = status.ok() ? ResultFor(input.request(), call) : status;
    status = result.status();
    if (receiver_) receiver_(std::move(result));

    mutex_.lock();
    if (!absl::IsInvalidArgument(status) && !absl::IsResourceExhausted(status)) {
      failure_.Update(status);
    }
    bytes_ -= input.ByteSizeLong();
    inputs_.pop_front();
    changed_.notify_all();
  }
}

absl::StatusOr<Client::Result> StreamQueue::ResultFor(const v1::ComputeRequest& request,
                                                      StreamCall* call) {
  const Deadline deadline = Deadline::After(timeout_);
  std::optional<v1::ComputeStreamResponse> answer;
  std::optional<Connection::Attempt> failed;
  if (call != nullptr) answer = call->Receive(deadline.time);
  if (answer && !answer->has_failure()) {
    ABSL_ASSIGN_OR_RETURN(Results results, TakeResults(request, *answer->mutable_response()));
    return std::move(results.front());
  }
  if (answer) {
    absl::Status status(static_cast<absl::StatusCode>(answer->failure().code()),
                        answer->failure().message());
    if (status.ok()) return Malformed("failure", "its code is OK");
    if (answer->failure().has_refusal()) {
      status.SetPayload(kRefusalType, answer->failure().refusal().SerializeAsCord());
    }
    if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return status;
    failed = {.status = status, .may_retry = true};
  } else if (call != nullptr) {
    failed = call->end();
    if (!failed || absl::Now() >= deadline.time) return connection_->TimedOut(deadline);
    if (std::exchange(paused_, true)) failed.reset();
  }
  if (failed) connection_->FindHiddenRefusal(*failed, request, deadline);
  if (failed && absl::IsUnavailable(failed->status) &&
      !connection_->WaitToRetry(*failed, /*failures=*/1, absl::Now(), deadline)) {
    return failed->status;
  }

  v1::ComputeRequest steps = steps_;
  ABSL_ASSIGN_OR_RETURN(Results results, RunInPieces(*connection_, Rpc::kCompute,
                                                     ViewOf(request.input()), steps, deadline));
  return std::move(results.front());
}

}  // namespace spectrad::client_internal
