#ifndef SPECTRAD_SERVER_PORT_H_
#define SPECTRAD_SERVER_PORT_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/descriptor.h"

namespace spectrad {

// The listening sockets for one address. HOST:PORT has a socket for each address of the host.
//
//   0.0.0.0     every IPv4 address, and no IPv6 address
//   [::]        every address of both kinds; as 0.0.0.0 on a machine without IPv6
//   localhost   127.0.0.1 and [::1], which gRPC's clients try whatever /etc/hosts says
//   unix:PATH   a Unix socket that the server's user and group may use
//   unix-abstract:NAME   one that any process in the network namespace may use
//
// gRPC's own listener opens IPv6 for 0.0.0.0, and is content with any one address of a name, so
// that another program may get the clients that choose a different one.
struct Port {
  struct Socket {
    // Does not block.
    Descriptor descriptor;
    // In digits, as in "127.0.0.1" or "[::1]".
    std::string host;
  };

  // Port 0 picks a free one. Passes over a name's addresses that are not this machine's. Fails with
  // UNAVAILABLE if that leaves none, or if the port is taken at any of the others. A Unix
  // socket replaces one that nobody listens on, but no other file.
  static absl::StatusOr<Port> Open(const std::string& address);

  // The PATH of unix:PATH or unix:///PATH, or why a socket cannot have it.
  static absl::StatusOr<std::string> PathOf(std::string_view address);

  // What it listens on: HOST:PORT in digits for each socket, or unix:PATH with an absolute path.
  std::vector<std::string> Addresses() const;
  // Whether a client on this machine that dials `dialled` comes straight to one of such
  // `addresses`. It looks up no name, so only "localhost" and digits can.
  static bool Reaches(std::string_view dialled, const std::vector<std::string>& addresses);

  // HOST:PORT, with the host as it was given and the port that was bound.
  std::string address;
  int number = 0;
  std::vector<Socket> sockets;
  // For a Unix socket: removes its file when destroyed, unless another has taken its place.
  std::shared_ptr<void> file = nullptr;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_PORT_H_
