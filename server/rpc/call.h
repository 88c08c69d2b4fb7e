#ifndef SPECTRAD_SERVER_RPC_CALL_H_
#define SPECTRAD_SERVER_RPC_CALL_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "kernels/threads/recycler.h"
#include "server/metrics/metrics.h"
#include "server/rpc/codec/message_bytes.h"
#include "server/rpc/connections.h"
#include "server/rpc/reactor.h"
#include "server/security/tokens.h"

namespace spectrad {

// What all of a server's calls pass through. It must outlive them.
struct Gate {
  Connections& connections;
  Ledger& ledger;
  // Null if no token is needed.
  const Tokens* tokens;
  // Null if nobody asks for them.
  Metrics* metrics;
  // As in TransportOptions.
  std::int64_t window_bytes;
  std::atomic<bool> healthy = true;
  std::atomic<bool> draining = false;
  std::atomic<int> open_calls = 0;
  std::atomic<int> open_streams = 0;
};

absl::Status ServerIsStopping();

// What every RPC does: it is checked before anything of it is read, and is then watched by its
// connection.
//
// Unary RPCs are stream reactors too, since gRPC runs a unary handler only once it has buffered the
// whole message, which is too late to turn a caller away.
class Call : public Reactor, public OpenCall, public Recycled {
 public:
  struct Setting {
    grpc::CallbackServerContext& context;
    // Gives the context back to gRPC.
    const std::function<void()>& release;
    Gate& gate;
    Metrics::Method method;
  };

  // The call frees itself.
  template <typename Derived, typename... Arguments>
  static void Begin(const Setting& setting, Arguments&&... arguments) {
    auto* call = new Derived(setting, std::forward<Arguments>(arguments)...);
    call->Open(std::shared_ptr<Call>(call));
    call->EndSetUp();
  }

  ~Call() override {
    window_.reset();
    if (stream_ != nullptr) --gate_.open_streams;
    stream_.reset();
    --gate_.open_calls;
  }

  void OnCancel() override {}
  void OnDone() final;
  void Cancel(const absl::Status& why) final;
  void Watch() final { WatchForCancel(); }

 protected:
  explicit Call(const Setting& setting);

  // A last check before the first read.
  virtual absl::Status Accept() { return absl::OkStatus(); }
  // Whether it may wait for its messages for as long as it likes.
  virtual bool IsStream() const { return false; }

  // Whether it may well end so soon that it need not learn of a cancellation. It still does once it
  // calls Watch(), or its connection is swept.
  virtual bool MayBeBrief() const { return false; }

  // Whether the call's token is good now.
  absl::Status CheckToken() const;

  // After OnReadDone(true).
  MessageBytes TakeMessage();
  // After OnReadDone(false), for a call that needs a message.
  absl::Status ReadFailure() const;
  void ReadAgain();
  // For a call that stays open after its last read has ended.
  void ReadNoMore() { connection_->Delivered(place_, 0); }
  // As in Connection.
  bool Park(std::int64_t message_bytes) { return connection_->Park(place_, message_bytes); }
  void Unpark() { connection_->Unpark(place_); }
  // For a stream that stops reading. Its client can still fill the flow-control window, so that is
  // reserved in the ledger, or else counted among the arriving bytes until ReadAgain().
  void HoldWindow();
  // For a stream that has nothing left to answer, and reads again.
  void ReleaseWindow();
  bool has_window() const { return window_ != nullptr; }
  // One at a time. Written() follows in OnWriteDone().
  void Write(const grpc::Slice& message, bool more_follows = false);
  void Written();
  // Each call ends exactly once, in one of these ways.
  void End(const absl::Status& status);
  void EndWith(const grpc::Slice& message, const absl::Status& status = {});

  // Counts one request in the metrics.
  void Count(const absl::Status& status) const;

  Gate& gate() const { return gate_; }
  Ledger::Account& account() const { return connection_->account(); }
  bool TellOfStop() { return connection_->TellOfStop(); }
  bool IsCancelled() const { return cancelled(); }
  // A caller is a connection.
  Caller caller() const;

 private:
  void Open(std::shared_ptr<Call> self);
  absl::Status ReserveStream();
  void NoteResponse(const grpc::Slice& message);

  grpc::CallbackServerContext& context_;
  Gate& gate_;
  const Metrics::Method method_;
  const std::shared_ptr<Connection> connection_;
  Ledger::Reservation stream_;
  Ledger::Reservation window_;
  bool window_is_arriving_ = false;
  std::optional<Tokens::Digest> token_;
  // Whether the call was let in, and so has a place in its connection.
  bool entered_ = false;
  Connection::Place place_ = {};

  std::mutex mutex_;
  // Null once gRPC is done with the call.
  std::shared_ptr<Call> self_ ABSL_GUARDED_BY(mutex_);
};

// Reads one message.
class UnaryCall : public Call {
 public:
  void OnReadDone(bool ok) final;
  void StopReading(const absl::Status& why) final;
  void Drain() override {}

 protected:
  using Call::Call;

  // Must lead to the end of the call.
  virtual void OnRequest(MessageBytes message) = 0;
  void Answer(absl::StatusOr<grpc::Slice> response);

 private:
  std::atomic<bool> reading_ = true;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CALL_H_
