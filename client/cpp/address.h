#ifndef SPECTRAD_CLIENT_CPP_ADDRESS_H_
#define SPECTRAD_CLIENT_CPP_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace spectrad::client_internal {

// A server's address, and what follows from it.
struct Address {
  // Takes HOST:PORT, dns://NAME_SERVER/HOST:PORT or unix:PATH.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string text;
  // Loopback or a Unix socket, so that nothing which is sent there leaves this machine.
  bool is_local = false;
  // A name, behind which there may be several servers.
  bool is_name = false;
  bool may_use_proxy = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_ADDRESS_H_
