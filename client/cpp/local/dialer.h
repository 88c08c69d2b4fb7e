#ifndef SPECTRAD_CLIENT_CPP_LOCAL_DIALER_H_
#define SPECTRAD_CLIENT_CPP_LOCAL_DIALER_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/grpc/grpc_transport.h"
#include "client/cpp/local/local_transport.h"
#include "client/cpp/local/own_address.h"
#include "client/cpp/process.h"

namespace spectrad::client_internal {

// How to get a session on a local socket.
struct LocalEndpoint {
  // As for LocalSocket::Connect(). Empty if there is no endpoint.
  std::string path;
  v1::LocalHello hello;
  // What the server must answer. Empty for local:PATH.
  std::string secret;
};

// Opens a session on the server's local socket, and a new one whenever that has ended. It goes by
// the path of a local:PATH address, or else asks the server over gRPC. A forked child's dialer goes
// by its parent's endpoint. Thread-safe.
class Dialer {
 public:
  // `grpc` is null for local:PATH. It and `threads` must outlive the dialer.
  Dialer(const Address& address, const Client::Options& options, GrpcTransport* grpc,
         CallThreads& threads);
  // For a forked child.
  Dialer(const Dialer& parent, LocalEndpoint endpoint, CallThreads& threads);

  // The endpoint of local:PATH, or the last that the server has granted. A forked child may call
  // this.
  LocalEndpoint endpoint() const;

  // Succeeds and leaves `session` null if the call should go over gRPC. After a failure to move to
  // the socket it does so at once for a while, which grows from 0.1 seconds to a minute.
  Attempt Get(const Deadline& deadline, std::shared_ptr<LocalTransport>& session);

  // Call this when gRPC cannot reach the server: the next to answer may be another.
  void ForgetFailures();

  // Where there is no gRPC.
  absl::Status Health(const Deadline& deadline);

 private:
  Attempt DialByGrpc(const std::string& own_address, const Deadline& deadline,
                     std::shared_ptr<LocalTransport>& session);
  Attempt Greet(const LocalEndpoint& endpoint, const Deadline& deadline,
                std::shared_ptr<LocalTransport>& session);

  const Address address_;
  const bool enabled_;
  GrpcTransport* const grpc_;
  CallThreads& threads_;
  LocalEndpoint endpoint_ ABSL_GUARDED_BY(fork_mutex);
  std::atomic<bool> has_reached_server_ = false;

  Mutex mutex_;
  std::condition_variable_any dialled_;
  // Only with gRPC.
  std::optional<OwnAddress> own_address_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<LocalTransport> session_ ABSL_GUARDED_BY(mutex_);
  std::string session_address_ ABSL_GUARDED_BY(mutex_);
  bool dialling_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Duration pause_ ABSL_GUARDED_BY(mutex_);
  absl::Time next_dial_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_LOCAL_DIALER_H_
