// Opens gRPC channels to the servers at an address, and puts failures to connect into plain words.

#ifndef SPECTRAD_CLIENT_CPP_CHANNEL_H_
#define SPECTRAD_CLIENT_CPP_CHANNEL_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/client.h"
#include "grpcpp/channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace spectrad::client_internal {

// Gives each call a channel. For a host name, that spreads calls over the healthy servers at all
// of its addresses. Thread-safe.
//
// gRPC looks a name up again only when a connection ends, so it would never find a server that is
// added while the others stay up. A new channel does.
class Channels {
 public:
  // Fails as Client::Create() says, for a bad address, unfit TLS files, or a token that would
  // travel in the open. Does not connect.
  static absl::StatusOr<std::unique_ptr<Channels>> Create(const std::string& address,
                                                          const Client::Options& options);

  // Never waits, and keeps to one channel for as long as DNS is down.
  std::shared_ptr<grpc::Channel> Get();

  // Lets calls go to any server that is connected, until a later channel finds a healthy one. For
  // when `failed` has none: a server may still take calls, or be one of many behind a proxy.
  void IgnoreHealth(const grpc::Channel& failed);

 private:
  Channels(std::string target, std::shared_ptr<grpc::ChannelCredentials> credentials,
           const grpc::ChannelArguments& arguments, bool balances);

  std::shared_ptr<grpc::Channel> Open(bool checks_health) const;

  const std::string target_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  const grpc::ChannelArguments arguments_;

  // Guards all below.
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> current_;
  // Replaces `current_` once it has reached a healthy server.
  std::shared_ptr<grpc::Channel> successor_;
  absl::Time renewal_;
};

// Why there is no connection to `address`. gRPC tells it only in the words of `failure`.
std::string ConnectionFailure(std::string_view address, const std::optional<Client::Tls>& tls,
                              std::string_view failure);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CHANNEL_H_
