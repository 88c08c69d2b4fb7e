// The server's TLS: turns the files of its flags into gRPC's credentials, and takes up new files
// while it runs.
//
//   ABSL_ASSIGN_OR_RETURN(Credentials credentials, CredentialsFor(files, on_client_ca));
//   ... give credentials.for_grpc to the server, and call credentials.reload() now and then ...

#ifndef SPECTRAD_SERVER_SECURITY_TLS_H_
#define SPECTRAD_SERVER_SECURITY_TLS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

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

struct Credentials {
  std::shared_ptr<grpc::ServerCredentials> for_grpc;
  // Takes up changed files once they have settled, for new connections. The certificate with its
  // key, and the client CA, are each taken up alone. Returns an error once for each change that
  // leaves either unfit; the old one then stays. A certificate also changes by becoming valid, and
  // by expiring. Not thread-safe.
  std::function<std::vector<absl::Status>()> reload;
};

// Fails, and names the flag, if a file is missing, unfit or out of date. `on_client_ca` is called
// each time that the client CA has been read anew.
absl::StatusOr<Credentials> CredentialsFor(const TlsFiles& files,
                                           const std::function<void()>& on_client_ca);

// When the first certificate in `pem` expires; max() if there is none.
std::chrono::system_clock::time_point ExpiryOf(const std::string& pem);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_SECURITY_TLS_H_
