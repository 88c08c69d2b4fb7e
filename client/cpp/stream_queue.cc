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

// Whether an ordinary call may do better than the answer that an input got.
bool IsWorthACall(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
         ReasonOf(status) == v1::Refusal::REASON_NOT_KEPT;
}

}  // namespace

StreamQueue::StreamQueue(std::shared_ptr<Connection> connection, Request steps,
                         absl::Duration timeout, Client::Stream::Receiver receiver)
    : connection_(std::move(connection)),
      steps_(std::move(steps)),
      timeout_(timeout),
      receiver_(std::move(receiver)) {
  deliverer_ = std::thread(&StreamQueue::Deliver, this);
}

StreamQueue::~StreamQueue() { Finish().IgnoreError(); }

absl::Status StreamQueue::Write(const TensorView& input) {
  const auto request = std::make_shared<Request>(steps_);
  request->SetInput(input, connection_->snapshots());
  ABSL_RETURN_IF_ERROR(request->OwnInput(connection_->memory()));

  const Lock lock(mutex_);
  while (!inputs_.empty() && !HasRoom()) changed_.wait(mutex_);
  ABSL_RETURN_IF_ERROR(failure_);
  if (finishing_) return absl::FailedPreconditionError("the stream has been finished");
  if (!HasRoom() && inputs_.empty()) Open();
  inputs_.push_back(Send(request));
  bytes_ += request->bytes();
  changed_.notify_all();
  return absl::OkStatus();
}

bool StreamQueue::HasRoom() const {
  const bool open =
      rpc_ != nullptr ? !rpc_->end() : session_ != nullptr && session_->socket().usable();
  return open && inputs_.size() < kMaxInputsInFlight &&
         (inputs_.size() < 2 || bytes_ < kMaxBytesInFlight);
}

void StreamQueue::Open() {
  rpc_.reset();
  session_.reset();
  paused_ = false;
  // If this fails, the input goes in an ordinary call, which retries or says why.
  if (!connection_->dialer().Get(Deadline::After(timeout_), session_).ok() || session_ != nullptr)
    return;
  rpc_ = StreamCall::Open(*connection_->grpc(), connection_->grpc()->first_channels());
}

StreamQueue::Input StreamQueue::Send(const std::shared_ptr<const Request>& request) {
  Input input = {request};
  if (rpc_ != nullptr && request->bytes() <= kMaxRequestBytes) {
    input.rpc = rpc_.get();
    rpc_->Send(request);
  }
  if (session_ == nullptr) return input;
  // A small request has an explanation only if its results were too large for a frame.
  if (LocalTransport::IsSmall(*request) && session_->explanations().Find(*request) == nullptr) {
    session_->Start(*request, Deadline::After(timeout_), input.frame);
    return input;
  }
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Results>>>();
  input.call = promise->get_future();
  threads_.Start([this, promise, request] {
    if (!failed_)
      promise->set_value(RunInPieces(*connection_, *request, {}, Deadline::After(timeout_)));
  });
  return input;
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
  rpc_.reset();
  session_.reset();
  return failure_;
}

void StreamQueue::Deliver() {
  const Lock lock(mutex_);
  while (true) {
    while (!finishing_ && inputs_.empty()) changed_.wait(mutex_);
    if (inputs_.empty()) return;
    Input& input = inputs_.front();
    LocalTransport* const session = session_.get();
    absl::Status status = failure_;
    mutex_.unlock();

    absl::StatusOr<Results> results = status.ok() ? ResultsFor(input, session) : status;
    status = results.status();
    if (input.frame != nullptr && !status.ok()) session->socket().Abandon(*input.frame);
    if (receiver_ && status.ok()) receiver_(std::move(results->front()));
    if (receiver_ && !status.ok()) receiver_(status);

    mutex_.lock();
    if (!absl::IsInvalidArgument(status) && !absl::IsResourceExhausted(status)) {
      failure_.Update(status);
      failed_ = !failure_.ok();
    }
    bytes_ -= input.request->bytes();
    inputs_.pop_front();
    changed_.notify_all();
  }
}

absl::StatusOr<Results> StreamQueue::ResultsFor(Input& input, LocalTransport* session) {
  if (input.call.valid()) return input.call.get();
  const Request& request = *input.request;
  const Deadline deadline = Deadline::After(timeout_);
  Results results;
  std::optional<Attempt> last;
  bool answered = false;
  if (input.frame != nullptr) {
    last = session->Finish(request, *input.frame, deadline, results);
    answered = !last->cut_off;
  } else if (input.rpc != nullptr) {
    last = input.rpc->Receive(request, deadline, results);
    answered = last.has_value();
    if (!answered) last = input.rpc->end();
    if (!answered && (!last || deadline.HasPassed()))
      return TimedOut(connection_->address(), deadline);
  }
  if (last && answered) {
    if (last->ok()) return results;
    if (!IsWorthACall(last->status)) return last->status;
  } else if (last && std::exchange(paused_, true)) {
    last.reset();
  }
  if (last && input.rpc != nullptr)
    connection_->grpc()->FindHiddenRefusal(*last, request, deadline);
  if (last && absl::IsUnavailable(last->status) &&
      !connection_->WaitToRetry(*last, /*failures=*/1, absl::Now(), deadline)) {
    return last->status;
  }
  return RunInPieces(*connection_, request, {}, deadline);
}

}  // namespace spectrad::client_internal
