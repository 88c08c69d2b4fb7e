#ifndef SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_
#define SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "client/cpp/connection.h"
#include "client/cpp/grpc/stream_call.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// The inputs of a Client::Stream whose results have not been delivered, and the thread that
// delivers them.
//
// Over gRPC, the inputs travel on one RPC. On the local socket, small ones are sent without waiting
// for their answers, and large ones are ordinary calls on a few threads.
//
// If an input is left unanswered, or the server is busy, finds it too large or lacks a kept tensor,
// the input is sent again as an ordinary call, which retries, cuts and uploads. If the RPC or the
// session has ended, the next input waits for the queue to empty, and opens a new one.
class StreamQueue {
 public:
  // `steps` is the request without its input.
  StreamQueue(std::shared_ptr<Connection> connection, Request steps, absl::Duration timeout,
              Client::Stream::Receiver receiver);
  ~StreamQueue();

  // As in Client::Stream.
  absl::Status Write(const TensorView& input);
  absl::Status Finish();

 private:
  // At most one of the last three is set. With none, it has not been sent.
  struct Input {
    std::shared_ptr<const Request> request;
    StreamCall* rpc = nullptr;
    std::shared_ptr<LocalSocket::Call> frame = {};
    std::future<absl::StatusOr<Results>> call = {};
  };

  // Whether an input may be sent now.
  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Input Send(const std::shared_ptr<const Request>& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver();
  absl::StatusOr<Results> ResultsFor(Input& input, LocalTransport* session);

  const std::shared_ptr<Connection> connection_;
  const Request steps_;
  const absl::Duration timeout_;
  const Client::Stream::Receiver receiver_;
  // Whether the pause that is due after the end of `rpc_` or `session_` is over. Write() clears it
  // while there are no inputs, and otherwise only Deliver() uses it.
  bool paused_ = false;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Input> inputs_ ABSL_GUARDED_BY(mutex_);
  std::int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // At most one is set. They change only while there are no inputs.
  StreamCall::Owner rpc_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<LocalTransport> session_ ABSL_GUARDED_BY(mutex_);
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> failed_ = false;

  CallThreads threads_{kMaxPiecesAtOnce};
  std::thread deliverer_;
  std::once_flag finished_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_
