#ifndef SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_POOL_H_
#define SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_POOL_H_

#include <array>
#include <condition_variable>
#include <memory>

#include "absl/functional/function_ref.h"
#include "client/cpp/attempt.h"
#include "client/cpp/cut.h"
#include "client/cpp/grpc/channel.h"

namespace spectrad::client_internal {

// Separate connections for the pieces of large calls, since gRPC moves the bytes of one connection
// on one thread. Each carries one piece at a time, and is opened when it is first needed. The pool
// uses half as many after each piece that finds the server full, and grows back slowly.
// Thread-safe.
class ChannelPool {
 public:
  ChannelPool(Address address, std::shared_ptr<grpc::ChannelCredentials> credentials);

  // For calls that are not pieces. Pieces use it too.
  Channels& first() { return first_; }

  // Waits for a free connection, and runs `send` on it.
  Attempt Use(const Deadline& deadline, absl::FunctionRef<Attempt(Channels&)> send);

 private:
  const Address address_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  Channels first_;

  Mutex mutex_;
  std::condition_variable_any freed_;
  std::array<std::unique_ptr<Channels>, kMaxPiecesAtOnce - 1> others_ ABSL_GUARDED_BY(mutex_);
  std::array<bool, kMaxPiecesAtOnce> busy_ ABSL_GUARDED_BY(mutex_) = {};
  int allowed_ ABSL_GUARDED_BY(mutex_) = kMaxPiecesAtOnce;
  int successes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_POOL_H_
