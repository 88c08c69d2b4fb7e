#ifndef SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_H_
#define SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_H_

#include <memory>

#include "client/cpp/address.h"
#include "grpcpp/channel.h"
#include "grpcpp/security/credentials.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// Gives each call a gRPC channel. For a host name, the channel spreads calls over the healthy
// servers at all of its addresses. Thread-safe.
//
// gRPC looks a name up again only when a connection ends, so it would never find a server that is
// added while the others stay up. This class therefore opens a new channel from time to time.
class Channels {
 public:
  // Does not connect.
  Channels(Address address, std::shared_ptr<grpc::ChannelCredentials> credentials);

  // Never waits, and keeps to one channel for as long as DNS is down.
  std::shared_ptr<grpc::Channel> Get();

  // Call this when `failed` has no healthy server. Calls then go to any server that is connected,
  // until a later channel finds a healthy one: it may still take calls, or be a proxy for many.
  void IgnoreHealth(const grpc::Channel& failed);

 private:
  std::shared_ptr<grpc::Channel> Open(bool checks_health) const;

  const Address address_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;

  Mutex mutex_;
  std::shared_ptr<grpc::Channel> current_ ABSL_GUARDED_BY(mutex_);
  // Replaces `current_` once it has reached a healthy server.
  std::shared_ptr<grpc::Channel> successor_ ABSL_GUARDED_BY(mutex_);
  absl::Time renewal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_CHANNEL_H_
