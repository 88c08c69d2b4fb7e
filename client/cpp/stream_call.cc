#include "client/cpp/stream_call.h"

#include <utility>

#include "absl/time/clock.h"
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
  const absl::Time patience = absl::Now() + absl::Seconds(1);
  Lock lock(mutex_);
  closing_ = true;
  WriteNext();
  while (!end_ && unanswered_ == 0 && Wait(patience)) {
  }
  if (end_) return;
  lock.Release();
  context_.TryCancel();
  const Lock again(mutex_);
  while (!end_) changed_.wait(mutex_);
}

bool StreamCall::Wait(absl::Time deadline) {
  return changed_.wait_until(mutex_, absl::ToChronoTime(deadline)) == std::cv_status::no_timeout;
}

void StreamCall::Send(std::shared_ptr<const v1::ComputeStreamRequest> request) {
  const Lock lock(mutex_);
  if (!may_write_) return;
  ++unanswered_;
  requests_.push_back(std::move(request));
  WriteNext();
}

std::optional<v1::ComputeStreamResponse> StreamCall::Receive(absl::Time deadline) {
  const Lock lock(mutex_);
  while (!end_ && responses_.empty() && Wait(deadline)) {
  }
  if (responses_.empty()) return std::nullopt;
  v1::ComputeStreamResponse response = std::move(responses_.front());
  responses_.pop_front();
  return response;
}

std::optional<Connection::Attempt> StreamCall::end() const {
  const Lock lock(mutex_);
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
  const Lock lock(mutex_);
  writing_ = false;
  requests_.pop_front();
  if (!ok) may_write_ = false;
  WriteNext();
}

void StreamCall::OnReadDone(bool ok) {
  Lock lock(mutex_);
  if (!ok) {
    may_write_ = false;
    lock.Release();
    return RemoveHold();
  }
  connection_.NoteAnswer();
  --unanswered_;
  responses_.push_back(std::move(arriving_));
  changed_.notify_all();
  lock.Release();
  StartRead(&arriving_);
}

void StreamCall::OnDone(const grpc::Status& status) {
  const Lock lock(mutex_);
  end_ = connection_.Classify(status, context_, *channel_);
  changed_.notify_all();
}

}  // namespace spectrad::client_internal
