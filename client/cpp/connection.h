#ifndef SPECTRAD_CLIENT_CPP_CONNECTION_H_
#define SPECTRAD_CLIENT_CPP_CONNECTION_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/cpp/grpc/grpc_transport.h"
#include "client/cpp/local/dialer.h"
#include "client/cpp/process.h"

namespace spectrad::client_internal {

// A Client's way to its server. It picks the transport for each attempt at a call, and has the
// loop that retries them: gRPC's own retries skip messages above 256 KiB. Thread-safe.
class Connection {
 public:
  // `credentials` is null for local:PATH.
  Connection(const Address& address, const Client::Options& options,
             std::shared_ptr<grpc::ChannelCredentials> credentials);
  // For a forked child. It has the parent's kept tensors, and no gRPC.
  Connection(const Connection& parent, LocalEndpoint endpoint);

  const std::string& address() const { return address_; }
  MemoryCache& memory() { return *memory_; }
  // For the pieces of calls, and for large copies.
  CallThreads& threads() { return threads_; }
  Snapshots& snapshots() { return *snapshots_; }
  // Null for local:PATH, and in a forked child.
  GrpcTransport* grpc() { return grpc_.get(); }
  Dialer& dialer() { return dialer_; }

  // False in a forked child. It may then only read dialer().endpoint() and make its own connection
  // from this one, and must not destroy this one.
  bool IsOfThisProcess() const { return process_.IsCurrent(); }

  // Calls `attempt` until it ends with anything but UNAVAILABLE, or WaitToRetry() says to stop. Its
  // argument is the local session, or null to use gRPC.
  absl::Status Retry(const Deadline& deadline, absl::FunctionRef<Attempt(LocalTransport*)> attempt);

  // Sleeps until the next attempt is due, after `failures` in a row, of which the first was at
  // `since`. Returns false at once if there is to be none.
  bool WaitToRetry(const Attempt& last, int failures, absl::Time since,
                   const Deadline& deadline) const;

 private:
  const std::string address_;
  const absl::Duration retry_for_;
  const Process process_;
  const std::shared_ptr<MemoryCache> memory_ = std::make_shared<MemoryCache>();
  CallThreads threads_{kMaxPiecesAtOnce - 1};
  const std::shared_ptr<Snapshots> snapshots_ = std::make_shared<Snapshots>();
  const std::unique_ptr<GrpcTransport> grpc_;
  Dialer dialer_;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CONNECTION_H_
