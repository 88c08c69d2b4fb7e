#ifndef SPECTRAD_SERVER_RPC_SERVER_H_
#define SPECTRAD_SERVER_RPC_SERVER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/batching/admission.h"
#include "server/batching/batcher.h"
#include "server/metrics/metrics.h"
#include "server/rpc/connection_limit.h"
#include "server/security/tls.h"
#include "server/security/tokens.h"

namespace spectrad {

// A listening gRPC server with our service, health and reflection. A process may start one.
class Server {
 public:
  // What these point to must outlive the server.
  struct Options {
    // HOST:PORT, as for Port::Open().
    std::string listen;
    std::string version;
    // How many file descriptors its connections may have.
    int descriptors = 0;
    TlsFiles tls = {};
    const Tokens* tokens = nullptr;
    Metrics* metrics = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options, Admission& admission,
                                                       Batcher& batcher);

  // Closes with no time to spare, unless it is closed.
  ~Server();

  // Ends what has waited too long. Call it a few times a second.
  void Sweep();
  // As Credentials::reload.
  std::vector<absl::Status> ReloadTls();

  // Has health say NOT_SERVING, while calls are served as before.
  void FailHealth();
  // Fails health, refuses new calls, and has streams end once they have answered what they read.
  void Drain();
  bool HasOpenCalls() const;
  // Waits, for `linger` at most, until each client has acknowledged its connection's last bytes.
  // Then cancels the calls that are open, and waits until their jobs have stopped.
  void Close(std::chrono::milliseconds linger);

  // HOST:PORT, with the port that was bound.
  const std::string& address() const { return address_; }
  std::int64_t arriving_bytes() const;
  int connections() const;
  ConnectionLimit::Counts connection_counts() const;
  int streams() const;

 private:
  struct Parts;

  Server();

  std::unique_ptr<Parts> parts_;
  std::string address_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_SERVER_H_
