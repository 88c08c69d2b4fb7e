#ifndef SPECTRAD_SERVER_SECURITY_TLS_H_
#define SPECTRAD_SERVER_SECURITY_TLS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace spectrad {

// The paths in the flags of the same names; all empty for a server without TLS.
struct TlsFiles {
  std::string cert;
  std::string key;
  // If set, clients must show a certificate that this signed.
  std::string client_ca;
};

// Fails, and names the flag, if a file is missing or unfit. Until the process exits, changes to the
// files apply to new connections within a second. A change that leaves them unfit is logged and
// ignored. Not thread-safe.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const TlsFiles& files);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_SECURITY_TLS_H_
