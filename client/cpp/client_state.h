#ifndef SPECTRAD_CLIENT_CPP_CLIENT_STATE_H_
#define SPECTRAD_CLIENT_CPP_CLIENT_STATE_H_

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"

namespace spectrad::client_internal {

// What the copies of a Client share: a connection, and the threads of ComputeAsync(). A forked
// child leaves its parent's alone, and gets its own at its first call. Thread-safe.
class ClientState {
 public:
  explicit ClientState(std::shared_ptr<Connection> connection);
  ~ClientState() { delete next_.load(); }

  // Fails in a forked child that has no way to the server.
  absl::StatusOr<const ClientState*> OfThisProcess() const;

  const std::shared_ptr<Connection>& connection() const { return connection_; }
  CallThreads& threads() const { return *threads_; }

 private:
  const std::shared_ptr<Connection> connection_;
  const std::shared_ptr<CallThreads> threads_;
  // A forked child's own state. It is null in the process that made this one.
  mutable std::atomic<const ClientState*> next_ = nullptr;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CLIENT_STATE_H_
