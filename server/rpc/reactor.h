#ifndef SPECTRAD_SERVER_RPC_REACTOR_H_
#define SPECTRAD_SERVER_RPC_REACTOR_H_

#include <atomic>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "grpc/grpc.h"
#include "grpcpp/support/slice.h"
#include "server/rpc/codec/message_bytes.h"

namespace spectrad {

// The server's end of one call, as gRPC's ServerBidiReactor has it, but straight on gRPC's core.
//
// Each batch of operations passes through all of gRPC's filters, and the library's reactor spends
// one on learning whether the call is cancelled. Here that waits until somebody asks, and otherwise
// travels with the status. Reactions come on any thread, never within one of these methods.
class Reactor {
 public:
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;

 protected:
  // `call` lives until `release` is called, which is after OnDone().
  Reactor(grpc_call* call, std::function<void()> release);
  virtual ~Reactor();

  // `ok` is false if there are no more messages.
  virtual void OnReadDone(bool ok) = 0;
  virtual void OnWriteDone(bool /*ok*/) {}
  // Comes only after WatchForCancel().
  virtual void OnCancel() = 0;
  // The last reaction, once the call is set up and finished and all the others have returned.
  virtual void OnDone() = 0;

  // Call it once, when the first operation has been started.
  void EndSetUp() { Release(); }

  // One read and one write may be under way at a time.
  void StartRead();
  MessageBytes TakeRead();
  // With `more_follows`, gRPC may hold the message back for the next.
  void StartWrite(const grpc::Slice& message, bool more_follows);
  // Call it once, with no write under way. `message` may be null. A `pushback` that is not empty is
  // the milliseconds that a client should wait before it tries again.
  void Finish(const grpc::Slice* message, const absl::Status& status, const std::string& pushback);

  // May be called at any time and from any thread, even after OnDone().
  void WatchForCancel();
  // Until OnDone().
  void TryCancel(const absl::Status& why);
  const std::atomic<bool>& cancelled() const { return cancelled_; }

 private:
  // What gRPC calls when a batch has ended.
  struct Tag : grpc_completion_queue_functor {
    Tag(Reactor& reactor, void (Reactor::*ended)(bool ok));

    Reactor& reactor;
    void (Reactor::* const ended)(bool ok);
  };

  void Start(absl::Span<const grpc_op> operations, Tag& tag);
  // Adds the headers, unless they have been sent, and any message.
  grpc_op* AddSending(grpc_op* next, const grpc::Slice* message, bool more_follows);
  grpc_op CloseOperation();
  void Release();

  void ReadEnded(bool ok);
  void WriteEnded(bool ok);
  void WatchEnded(bool ok);
  void FinishEnded(bool /*ok*/) {}

  grpc_call* const call_;
  std::function<void()> release_;
  // One for the set-up, one for the finish, one for the close, and one for each read or write.
  std::atomic<int> holds_ = 3;
  std::atomic<bool> close_asked_ = false;
  std::atomic<bool> cancelled_ = false;
  bool headers_sent_ = false;

  // Each belongs to gRPC while its operation is under way.
  grpc_byte_buffer* received_ = nullptr;
  grpc_byte_buffer sending_ = {};
  grpc_slice details_ = grpc_empty_slice();
  grpc_metadata pushback_ = {grpc_empty_slice(), grpc_empty_slice(), {}};
  int closed_by_cancel_ = 0;

  Tag read_tag_{*this, &Reactor::ReadEnded};
  Tag write_tag_{*this, &Reactor::WriteEnded};
  Tag watch_tag_{*this, &Reactor::WatchEnded};
  Tag finish_tag_{*this, &Reactor::FinishEnded};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_REACTOR_H_
