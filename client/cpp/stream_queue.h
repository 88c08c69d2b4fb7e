#ifndef SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_
#define SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "client/cpp/connection.h"
#include "client/cpp/stream_call.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// The inputs of a Client::Stream whose results have not been delivered, and the thread that
// delivers them.
//
// If the RPC leaves an input unanswered, or the server is busy or finds it too large, the input is
// sent again as an ordinary call, which retries and cuts. If the RPC has ended, the next input
// waits for the queue to empty, and opens a new one.
class StreamQueue {
 public:
  StreamQueue(std::shared_ptr<Connection> connection, v1::ComputeRequest steps,
              absl::Duration timeout, Client::Stream::Receiver receiver);
  ~StreamQueue();

  // As in Client::Stream.
  absl::Status Write(const TensorView& input);
  absl::Status Finish();

 private:
  // Whether an input may be sent on `call_` now.
  bool HasRoom() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver();
  absl::StatusOr<Client::Result> ResultFor(const v1::ComputeRequest& request, StreamCall* call);

  const std::shared_ptr<Connection> connection_;
  const v1::ComputeRequest steps_;
  const absl::Duration timeout_;
  const Client::Stream::Receiver receiver_;
  // Whether the pause that is due after the end of `call_` is over. Write() clears it while
  // there are no inputs, and otherwise only Deliver() uses it.
  bool paused_ = false;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<const v1::ComputeStreamRequest>> inputs_ ABSL_GUARDED_BY(mutex_);
  std::int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Carries all of `inputs_`. Null if there is only one, too large for any message.
  std::unique_ptr<StreamCall> call_ ABSL_GUARDED_BY(mutex_);
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);

  std::thread deliverer_;
  std::once_flag finished_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_STREAM_QUEUE_H_
