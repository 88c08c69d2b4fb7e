#include "client/cpp/stream_call.h"

#include <chrono>
#include <utility>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"

namespace spectrad::client_internal {

StreamCall::StreamCall(Connection& connection)
    : connection_(connection), channel_(connection.PickChannel()) {
  connection.Authorize(context_);
  grpc::TemplatedGenericStub<v1::ComputeStreamRequest, v1::ComputeStreamResponse>(channel_)
      .PrepareBidiStreamingCall(&context_, "/spectrad.v1.SpectralService/ComputeStream", {}, this);
  // Send() starts writes from outside gRPC's callbacks, which is allowed only under a hold.
  AddHold();
  StartRead(&arriving_);
  StartCall();
}

StreamCall::~StreamCall() {
  const auto ended = [this] { return end_.has_value(); };
  std::unique_lock lock(mutex_);
  closing_ = true;
  WriteNext();
  if (unanswered_ == 0 && changed_.wait_for(lock, std::chrono::seconds(1), ended)) return;
  lock.unlock();
  context_.TryCancel();
  lock.lock();
  changed_.wait(lock, ended);
}

void StreamCall::Send(std::shared_ptr<const v1::ComputeStreamRequest> request) {
  const std::lock_guard lock(mutex_);
  if (!may_write_) return;
  ++unanswered_;
  requests_.push_back(std::move(request));
  WriteNext();
}

std::optional<v1::ComputeStreamResponse> StreamCall::Receive(absl::Time deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, absl::ToChronoTime(deadline),
                      [this] { return !responses_.empty() || end_; });
  if (responses_.empty()) return std::nullopt;
  v1::ComputeStreamResponse response = std::move(responses_.front());
  responses_.pop_front();
  return response;
}

std::optional<Connection::Attempt> StreamCall::end() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

void StreamCall::WriteNext() {
  if (writing_ || !may_write_) return;
  if (!requests_.empty()) {
    writing_ = true;
    StartWrite(requests_.front().get());
  } else if (closing_) {
    may_write_ = false;
    StartWritesDone();
  }
}

void StreamCall::OnWriteDone(bool ok) {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  requests_.pop_front();
  if (!ok) may_write_ = false;
  WriteNext();
}

void StreamCall::OnReadDone(bool ok) {
  std::unique_lock lock(mutex_);
  if (!ok) {
    may_write_ = false;
    lock.unlock();
    return RemoveHold();
  }
  connection_.NoteAnswer();
  --unanswered_;
  responses_.push_back(std::move(arriving_));
  changed_.notify_all();
  lock.unlock();
  StartRead(&arriving_);
}

void StreamCall::OnDone(const grpc::Status& status) {
  const std::lock_guard lock(mutex_);
  end_ = connection_.Judge(status, context_, *channel_);
  changed_.notify_all();
}

}  // namespace spectrad::client_internal
