#ifndef SPECTRAD_CLIENT_CPP_STREAM_WINDOW_H_
#define SPECTRAD_CLIENT_CPP_STREAM_WINDOW_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/stream_call.h"

namespace spectrad::client_internal {

// The inputs of a Client::Stream whose results have not been delivered, and the thread that
// delivers them.
//
// An input that the RPC leaves unanswered, or turns away as too large or for now, goes again as an
// ordinary call, which retries and cuts. Once those are through, the next input opens a new RPC.
class StreamWindow {
 public:
  StreamWindow(std::shared_ptr<Connection> connection, v1::ComputeRequest steps,
               absl::Duration timeout, Client::Stream::Receiver receiver);
  ~StreamWindow();

  // As in Client::Stream.
  absl::Status Write(const TensorView& input);
  absl::Status Finish();

 private:
  void Deliver();
  absl::StatusOr<Client::Result> Await(const v1::ComputeRequest& request, StreamCall* call);

  const std::shared_ptr<Connection> connection_;
  const v1::ComputeRequest steps_;
  const absl::Duration timeout_;
  const Client::Stream::Receiver receiver_;
  // Whether the pause that is due after the end of `call_` is over. Write() clears it while
  // there are no inputs, and otherwise only Deliver() uses it.
  bool paused_ = false;

  // Guards all below.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<const v1::ComputeStreamRequest>> inputs_;
  std::int64_t bytes_ = 0;
  // Carries all of `inputs_`. Null if there is only one, too large for any message.
  std::unique_ptr<StreamCall> call_;
  bool finishing_ = false;
  absl::Status failure_;

  std::thread deliverer_;
  std::once_flag finished_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_STREAM_WINDOW_H_
