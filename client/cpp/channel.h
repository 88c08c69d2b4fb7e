// Opens a gRPC channel to a server, and puts its failures to connect into plain words.

#ifndef SPECTRAD_CLIENT_CPP_CHANNEL_H_
#define SPECTRAD_CLIENT_CPP_CHANNEL_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "grpcpp/channel.h"

namespace spectrad::client_internal {

// Fails as Client::Create() says, for a bad address or unfit TLS files. Does not connect.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& address,
                                                           const std::optional<Client::Tls>& tls);

// Why there is no connection to `address`. gRPC tells it only in the words of `failure`.
std::string ConnectionFailure(std::string_view address, const std::optional<Client::Tls>& tls,
                              std::string_view failure);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CHANNEL_H_
