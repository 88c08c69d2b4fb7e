#ifndef SPECTRAD_CLIENT_CPP_GRPC_STREAM_CALL_H_
#define SPECTRAD_CLIENT_CPP_GRPC_STREAM_CALL_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/grpc/grpc_transport.h"
#include "grpcpp/support/client_callback.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// One ComputeStream RPC. It sends and receives in the background, and sets no bound on either
// queue. Thread-safe.
class StreamCall final
    : private grpc::ClientBidiReactor<grpc::ByteBuffer, v1::ComputeStreamResponse> {
 public:
  // Closes the stream, and cancels it unless all was answered and the server ends it promptly. gRPC
  // does not end a call whose write is stuck in the socket, so the call may then delete itself
  // later.
  struct Close {
    void operator()(StreamCall* call) const;
  };
  using Owner = std::unique_ptr<StreamCall, Close>;

  static Owner Open(GrpcTransport& transport, Channels& channels) {
    return Owner(new StreamCall(transport, channels));
  }

  // Never blocks. Does nothing once the call has ended. Only the kept tensors in `missing` travel
  // with their payloads.
  void Send(std::shared_ptr<const Request> request, Digests missing = {});

  // The next answer, which is that to `request`; none if the call ends or `deadline` passes first.
  std::optional<Attempt> Receive(const Request& request, const Deadline& deadline,
                                 Results& results);

  // How the call ended, if it has.
  std::optional<Attempt> end() const;

 private:
  struct Unsent {
    std::shared_ptr<const Request> request;
    std::vector<std::string> missing;
  };

  StreamCall(GrpcTransport& transport, Channels& channels);

  void OnWriteDone(bool ok) override;
  void OnReadDone(bool ok) override;
  void OnDone(const grpc::Status& status) override;

  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for a change. False once the deadline has passed.
  bool Wait(absl::Time deadline) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  GrpcTransport& transport_;
  Channels& channels_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  v1::ComputeStreamResponse arriving_;

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Unsent> requests_ ABSL_GUARDED_BY(mutex_);
  grpc::ByteBuffer leaving_ ABSL_GUARDED_BY(mutex_);
  std::deque<v1::ComputeStreamResponse> responses_ ABSL_GUARDED_BY(mutex_);
  int unanswered_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool may_write_ ABSL_GUARDED_BY(mutex_) = true;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  // It has no owner, and `transport_` and `channels_` may be gone.
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Attempt> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_STREAM_CALL_H_
