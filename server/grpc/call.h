#ifndef SPECTRAD_SERVER_GRPC_CALL_H_
#define SPECTRAD_SERVER_GRPC_CALL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/generic/callback_generic_service.h"
#include "server/core/request.h"
#include "server/grpc/connections.h"

namespace spectrad {

// What all of a server's calls share. It must outlive them.
struct SharedCallState {
  Core& core;
  Connections& connections;
  // As Port::Addresses().
  std::vector<std::string> addresses = {};
  std::atomic<int> open_calls = 0;
  std::atomic<int> open_streams = 0;
};

// The base of every RPC. It has the call admitted before anything of it is read, and keeps its
// Connection and the metrics informed. A subclass handles gRPC's OnReadDone() and OnWriteDone(),
// and must at last call End() or EndWith(), once.
//
// Unary RPCs are stream reactors too, since gRPC runs a unary handler only once it has buffered the
// whole message, which is too late to turn a caller away.
class Call : public grpc::ServerGenericBidiReactor, public OpenCall {
 public:
  struct Arguments {
    grpc::CallbackServerContext& context;
    SharedCallState& shared;
    Admission::CallKind kind;
    Metrics::Method label;
  };

  // Makes a call, and starts its first read if it is admitted. The call frees itself.
  template <typename Derived, auto... kExtra>
  static Call* Begin(const Arguments& arguments) {
    const std::shared_ptr<Call> call = std::make_shared<Derived>(arguments, kExtra...);
    call->Open(call);
    return call.get();
  }

  explicit Call(const Arguments& arguments);
  ~Call() override;

  void OnCancel() override { cancelled_ = true; }
  void OnDone() final;
  void Cancel(const absl::Status& why) final;

 protected:
  // Whether the call was admitted. If not, it has ended, but may still get OnCancel().
  bool admitted() const { return admitted_; }
  absl::Status CheckToken() const { return core().admission.CheckToken(admission_); }

  // After OnReadDone(true).
  MessageBytes TakeMessage();
  // After OnReadDone(false), for a call that needs a message.
  absl::Status ReadFailure() const;
  void ReadAgain();
  // For a call that stays open after its last read has ended.
  void ReadNoMore() { connection_->Delivered(handle_, 0); }
  // For a stream whose whole message must wait for memory. Meanwhile the message counts among the
  // arriving bytes. False if the connection has since given it up.
  bool Park(std::int64_t message_bytes) { return connection_->Park(handle_, message_bytes); }
  void Unpark() { connection_->Unpark(handle_); }
  // For a stream that pauses its reading. Its client can still send the flow-control bytes, so they
  // are reserved, or else counted among the arriving bytes until ReadAgain().
  void HoldFlowControlBytes();
  // For a stream that has nothing left to answer, and reads again.
  void ReleaseFlowControlBytes();

  // One at a time; call Written() in OnWriteDone(). With `more_follows`, gRPC may hold the message
  // back for the next.
  void Write(const grpc::Slice& message, bool more_follows = false);
  void Written();
  void End(const absl::Status& status);
  void EndWith(const grpc::Slice& message, const absl::Status& status = {});

  // Counts one request in the metrics.
  void Count(const absl::Status& status) const;

  SharedCallState& shared() const { return shared_; }
  Core& core() const { return shared_.core; }
  Connection& connection() const { return *connection_; }
  bool IsCancelled() const { return context_.IsCancelled(); }
  Caller caller() const;
  // The client's, in PEM; empty unless the server asks for one.
  std::string certificate() const;
  Identity identity() const;
  Attachments attachments() const {
    return {.identify = [this] { return identity(); }};
  }

 private:
  void Open(const std::shared_ptr<Call>& self);
  void SetOutgoing(const grpc::Slice& message);

  grpc::CallbackServerContext& context_;
  SharedCallState& shared_;
  const Admission::CallKind kind_;
  const Metrics::Method label_;
  const std::shared_ptr<Connection> connection_;
  Admission::AdmittedCall admission_;
  bool admitted_ = false;
  // Valid if it was admitted.
  Connection::Handle handle_ = {};
  Ledger::Reservation flow_control_;
  bool flow_control_is_arriving_ = false;
  std::atomic<bool> cancelled_ = false;

  // Each belongs to gRPC while its read or write is under way.
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  bool has_written_ = false;

  Mutex mutex_;
  // Null once gRPC is done with the call.
  std::shared_ptr<Call> self_ ABSL_GUARDED_BY(mutex_);
};

// A call that reads one message, and sends one.
class UnaryCall : public Call {
 public:
  using Call::Call;

  void OnReadDone(bool ok) final;
  void StopReading(const absl::Status& why) final;

 protected:
  // Must lead to one call of Answer().
  virtual void OnRequest(MessageBytes message) = 0;
  void Answer(const absl::StatusOr<grpc::Slice>& response);

 private:
  std::atomic<bool> reading_ = true;
};

// Hands a response's memory to gRPC, without a copy.
absl::StatusOr<grpc::Slice> ToSlice(absl::StatusOr<ResponseBytes> response);

// Starts the request, and adds its job to this thread's Burst.
void StartInBurst(Request& request, Batcher& batcher);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_CALL_H_
