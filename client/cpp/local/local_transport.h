#ifndef SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_TRANSPORT_H_
#define SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_TRANSPORT_H_

#include <cstdint>
#include <memory>

#include "client/cpp/call_threads.h"
#include "client/cpp/explanation_cache.h"
#include "client/cpp/local/local_socket.h"
#include "client/cpp/local/shared_buffers.h"
#include "client/cpp/results.h"

namespace spectrad::client_internal {

// One session on a server's local socket. It makes single attempts at calls, with small tensors in
// the frames and large ones in shared buffers. Thread-safe.
class LocalTransport {
 public:
  // `socket` has had its hello. `threads` must outlive the calls.
  LocalTransport(std::shared_ptr<LocalSocket> socket, CallThreads& threads);
  ~LocalTransport();

  LocalSocket& socket() { return *socket_; }
  SharedBuffers& buffers() { return buffers_; }
  ExplanationCache& explanations() { return explanations_; }

  // Whether `request` is faster in a frame than through a buffer, if its results are small too.
  static bool IsSmall(const Request& request);
  // RESOURCE_EXHAUSTED if too much of `request` can travel only in a frame.
  static absl::Status CheckValues(const Request& request);

  Attempt Describe(const Deadline& deadline, v1::DescribeResponse& response);
  Attempt Explain(const Request& request, const Deadline& deadline, v1::ExplainResponse& response);

  // Sends `request` whole. `outputs` is either empty, and the results come in a frame, or has the
  // exact memory for all of them. The server writes to none of it after this has returned.
  Attempt Send(const Request& request, Outputs outputs, const Deadline& deadline, Results& results);

  // The two halves of Send() for a small request of a stream. They upload no kept tensor.
  Attempt Start(const Request& request, const Deadline& deadline,
                std::shared_ptr<LocalSocket::Call>& call);
  Attempt Finish(const Request& request, LocalSocket::Call& call, const Deadline& deadline,
                 Results& results);

 private:
  Attempt Ask(const LocalSocket::Frame& frame, const Deadline& deadline,
              google::protobuf::MessageLite& response);
  Attempt SendInFrame(const Request& request, Digests missing, const Deadline& deadline,
                      Results& results);
  Attempt SendInBuffers(const Request& request, Digests missing, Outputs outputs,
                        const Deadline& deadline, Results& results);

  const std::shared_ptr<LocalSocket> socket_;
  CallThreads& threads_;
  SharedBuffers buffers_;
  ExplanationCache explanations_;
  Uploads uploads_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_LOCAL_LOCAL_TRANSPORT_H_
