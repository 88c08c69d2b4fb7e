#ifndef SPECTRAD_CLIENT_CPP_GRPC_TLS_H_
#define SPECTRAD_CLIENT_CPP_GRPC_TLS_H_

#include <memory>
#include <optional>

#include "client/cpp/client.h"
#include "grpcpp/security/credentials.h"

namespace spectrad::client_internal {

// Reads and checks the PEM files, or gives unencrypted credentials without `tls`. gRPC would accept
// a bad file, and then fail each call without naming it.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const std::optional<Client::Tls>& tls);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_GRPC_TLS_H_
