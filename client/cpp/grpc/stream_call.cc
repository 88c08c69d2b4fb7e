#include "client/cpp/grpc/stream_call.h"

#include <utility>

#include "absl/time/clock.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"

namespace spectrad::client_internal {

StreamCall::StreamCall(GrpcTransport& transport, Channels& channels)
    : transport_(transport), channels_(channels), channel_(channels.Get()) {
  transport.Authorize(context_);
  grpc::TemplatedGenericStub<grpc::ByteBuffer, v1::ComputeStreamResponse>(channel_)
      .PrepareBidiStreamingCall(&context_, "/spectrad.v1.SpectralService/ComputeStream", {}, this);
  // Send() starts writes from outside gRPC's callbacks, which is allowed only under a hold.
  AddHold();
  StartRead(&arriving_);
  StartCall();
}

void StreamCall::Close::operator()(StreamCall* call) const {
  const absl::Time patience = absl::Now() + absl::Seconds(1);
  Lock lock(call->mutex_);
  call->closing_ = true;
  call->WriteNext();
  while (!call->end_ && call->unanswered_ == 0 && call->Wait(patience)) {
  }
  call->may_write_ = false;
  call->requests_.clear();
  lock.Release();
  call->context_.TryCancel();
  Lock again(call->mutex_);
  const absl::Time moment = absl::Now() + absl::Milliseconds(100);
  while (!call->end_ && call->Wait(moment)) {
  }
  call->abandoned_ = !call->end_;
  if (call->abandoned_) return;
  again.Release();
  delete call;
}

bool StreamCall::Wait(absl::Time deadline) {
  return changed_.wait_until(mutex_, absl::ToChronoTime(deadline)) == std::cv_status::no_timeout;
}

void StreamCall::Send(std::shared_ptr<const Request> request, Digests missing) {
  const Lock lock(mutex_);
  if (!may_write_) return;
  ++unanswered_;
  requests_.push_back({std::move(request), {missing.begin(), missing.end()}});
  WriteNext();
}

std::optional<Attempt> StreamCall::Receive(const Request& request, const Deadline& deadline,
                                           Results& results) {
  Lock lock(mutex_);
  while (!end_ && responses_.empty() && Wait(deadline.time)) {
  }
  if (responses_.empty()) return std::nullopt;
  v1::ComputeStreamResponse response = std::move(responses_.front());
  responses_.pop_front();
  lock.Release();

  if (!response.has_failure())
    return Store(TakeResults(request, *response.mutable_response()), results);
  const v1::ComputeStreamResponse::Failure& failure = response.failure();
  absl::Status status(static_cast<absl::StatusCode>(failure.code()), failure.message());
  if (status.ok()) return Attempt{Malformed("failure", "its code is OK")};
  if (failure.has_refusal()) status = WithRefusal(status, failure.refusal());
  return Attempt{status, absl::IsUnavailable(status)};
}

std::optional<Attempt> StreamCall::end() const {
  const Lock lock(mutex_);
  return end_;
}

void StreamCall::WriteNext() {
  if (writing_ || !may_write_) return;
  if (!requests_.empty()) {
    const Unsent next = std::move(requests_.front());
    requests_.pop_front();
    const auto where = [&](const Payload& each) { return InMessageUnlessKept(each, next.missing); };
    absl::StatusOr<grpc::ByteBuffer> bytes =
        transport_.ToBuffer(Encode(*next.request, /*wrapped=*/true, where));
    if (!bytes.ok()) {
      // The server then ends the stream, and what it has not answered goes in ordinary calls.
      may_write_ = false;
      return StartWritesDone();
    }
    leaving_.Swap(&*bytes);
    writing_ = true;
    StartWrite(&leaving_);
  } else if (closing_) {
    may_write_ = false;
    StartWritesDone();
  }
}

void StreamCall::OnWriteDone(bool ok) {
  const Lock lock(mutex_);
  writing_ = false;
  leaving_.Clear();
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
  if (!abandoned_) transport_.NoteAnswer();
  --unanswered_;
  responses_.push_back(std::move(arriving_));
  changed_.notify_all();
  lock.Release();
  StartRead(&arriving_);
}

void StreamCall::OnDone(const grpc::Status& status) {
  Lock lock(mutex_);
  if (abandoned_) {
    lock.Release();
    delete this;
    return;
  }
  end_ = transport_.Classify(status, context_, channels_, *channel_);
  changed_.notify_all();
}

}  // namespace spectrad::client_internal
