#ifndef SPECTRAD_SERVER_GRPC_SERVER_H_
#define SPECTRAD_SERVER_GRPC_SERVER_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/request.h"
#include "server/grpc/connection_limit.h"
#include "server/security/tls.h"

namespace spectrad {

// The gRPC transport: a listening server that passes requests to server/core.
//
// Its owner calls Sweep() a few times a second. To stop, it calls Drain(), waits while
// HasOpenCalls(), and calls Close(). Give the batcher Burst::Run as its `around_answers`.
class Server {
 public:
  struct Options {
    // As for Port::Open().
    std::string listen;
    // How many file descriptors its connections may have.
    int descriptors = 0;
    TlsFiles tls = {};
  };

  // `core` must outlive the server. `admission` is the core's.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options,
                                                       const std::shared_ptr<Admission>& admission,
                                                       Core& core);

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
  // Whether a client of either transport may be about to send the next piece of a call.
  bool ExpectsPieces() const;
  // Waits, for `linger` at most, until each client has acknowledged its connection's last bytes.
  // Then cancels the calls that are open, and waits until their jobs have stopped.
  void Close(std::chrono::milliseconds linger);

  // As it was given, but with the port that was bound.
  const std::string& address() const { return address_; }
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

#endif  // SPECTRAD_SERVER_GRPC_SERVER_H_
