#include "server/rpc/reactor.h"

#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "grpc/byte_buffer.h"
#include "grpc/impl/call.h"
#include "grpc/slice_buffer.h"
#include "kernels/threads/burst.h"

namespace spectrad {
namespace {

grpc_op NewOperation(grpc_op_type type) {
  grpc_op operation = {};
  operation.op = type;
  return operation;
}

// On this thread if it has a Burst, and so never under a lock of the caller's.
void RunLater(grpc_call* call, absl::AnyInvocable<void()> task) {
  if (Burst::IsOpen()) return Burst::Defer(Burst::kCallbacks, std::move(task));
  grpc_call_run_in_event_engine(call, std::move(task));
}

}  // namespace

Reactor::Tag::Tag(Reactor& reactor, void (Reactor::*ended)(bool ok))
    : grpc_completion_queue_functor(), reactor(reactor), ended(ended) {
  functor_run = [](grpc_completion_queue_functor* functor, int ok) {
    const auto* tag = static_cast<Tag*>(functor);
    RunLater(tag->reactor.call_, [tag, ok] {
      (tag->reactor.*tag->ended)(ok != 0);
      tag->reactor.Release();
    });
  };
}

Reactor::Reactor(grpc_call* call, std::function<void()> release)
    : call_(call), release_(std::move(release)) {
  grpc_slice_buffer_init(&sending_.data.raw.slice_buffer);
}

Reactor::~Reactor() {
  grpc_byte_buffer_destroy(received_);
  grpc_slice_buffer_destroy(&sending_.data.raw.slice_buffer);
  grpc_slice_unref(details_);
  grpc_slice_unref(pushback_.value);
}

void Reactor::StartRead() {
  ++holds_;
  grpc_op read = NewOperation(GRPC_OP_RECV_MESSAGE);
  read.data.recv_message.recv_message = &received_;
  Start({read}, read_tag_);
}

MessageBytes Reactor::TakeRead() {
  grpc_slice_buffer& buffer = received_->data.raw.slice_buffer;
  std::vector<grpc::Slice> slices;
  slices.reserve(buffer.count);
  while (buffer.count > 0) {
    slices.emplace_back(grpc_slice_buffer_take_first(&buffer), grpc::Slice::STEAL_REF);
  }
  grpc_byte_buffer_destroy(std::exchange(received_, nullptr));
  return MessageBytes(std::move(slices));
}

void Reactor::StartWrite(const grpc::Slice& message, bool more_follows) {
  ++holds_;
  std::array<grpc_op, 2> operations;
  grpc_op* end = AddSending(operations.data(), &message, more_follows);
  Start(absl::MakeSpan(operations.data(), end), write_tag_);
}

void Reactor::Finish(const grpc::Slice* message, const absl::Status& status,
                     const std::string& pushback) {
  std::array<grpc_op, 4> operations;
  grpc_op* end = AddSending(operations.data(), message, /*more_follows=*/false);
  *end = NewOperation(GRPC_OP_SEND_STATUS_FROM_SERVER);
  auto& trailers = end++->data.send_status_from_server;
  trailers.status = static_cast<grpc_status_code>(status.code());
  if (!status.message().empty()) {
    details_ = grpc_slice_from_copied_buffer(status.message().data(), status.message().size());
    trailers.status_details = &details_;
  }
  if (!pushback.empty()) {
    pushback_.key = grpc_slice_from_static_string("grpc-retry-pushback-ms");
    pushback_.value = grpc_slice_from_copied_string(pushback.c_str());
    trailers.trailing_metadata = &pushback_;
    trailers.trailing_metadata_count = 1;
  }
  if (!close_asked_.exchange(true)) {
    *end++ = CloseOperation();
    --holds_;
  }
  Start(absl::MakeSpan(operations.data(), end), finish_tag_);
}

void Reactor::WatchForCancel() {
  if (!close_asked_.exchange(true)) Start({CloseOperation()}, watch_tag_);
}

void Reactor::TryCancel(const absl::Status& why) {
  grpc_call_cancel_with_status(call_, static_cast<grpc_status_code>(why.code()),
                               std::string(why.message()).c_str(), nullptr);
  WatchForCancel();
}

void Reactor::Start(absl::Span<const grpc_op> operations, Tag& tag) {
  // The batch may end on another thread, and the reactor with it, before this returns.
  grpc_call* const call = call_;
  grpc_call_ref(call);
  // It fails only if the rules for these methods are broken.
  if (grpc_call_start_batch(call, operations.data(), operations.size(),
                            static_cast<grpc_completion_queue_functor*>(&tag),
                            nullptr) != GRPC_CALL_OK) {
    std::abort();
  }
  grpc_call_unref(call);
}

grpc_op* Reactor::AddSending(grpc_op* next, const grpc::Slice* message, bool more_follows) {
  if (!std::exchange(headers_sent_, true)) {
    *next++ = NewOperation(GRPC_OP_SEND_INITIAL_METADATA);
    // With the hint, gRPC never completes the write that carries the headers.
    more_follows = false;
  }
  if (message == nullptr) return next;
  grpc_slice_buffer_add(&sending_.data.raw.slice_buffer, message->c_slice());
  *next = NewOperation(GRPC_OP_SEND_MESSAGE);
  next->flags = more_follows ? GRPC_WRITE_BUFFER_HINT : 0;
  next->data.send_message.send_message = &sending_;
  return next + 1;
}

grpc_op Reactor::CloseOperation() {
  grpc_op close = NewOperation(GRPC_OP_RECV_CLOSE_ON_SERVER);
  close.data.recv_close_on_server.cancelled = &closed_by_cancel_;
  return close;
}

void Reactor::Release() {
  if (--holds_ > 0) return;
  const std::function<void()> release = std::move(release_);
  OnDone();
  release();
}

void Reactor::ReadEnded(bool ok) {
  ok = ok && received_ != nullptr;
  if (!ok && grpc_call_failed_before_recv_message(call_) != 0) cancelled_ = true;
  OnReadDone(ok);
}

void Reactor::WriteEnded(bool ok) {
  grpc_slice_buffer_reset_and_unref(&sending_.data.raw.slice_buffer);
  OnWriteDone(ok);
}

void Reactor::WatchEnded(bool ok) {
  if (ok && closed_by_cancel_ == 0) return;
  cancelled_ = true;
  OnCancel();
}

}  // namespace spectrad
