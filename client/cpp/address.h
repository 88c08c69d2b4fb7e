#ifndef SPECTRAD_CLIENT_CPP_ADDRESS_H_
#define SPECTRAD_CLIENT_CPP_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace spectrad::client_internal {

// A server's address, and what follows from it.
struct Address {
  // Takes HOST:PORT, dns://NAME_SERVER/HOST:PORT, unix:PATH or local:PATH.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string text;
  // Only for local:PATH.
  std::string local_path = {};
  // Empty for a path, and for a name that the given name server looks up.
  std::string host = {};
  int port = 0;
  // Loopback or a Unix socket, so that nothing which is sent there leaves this machine.
  bool is_local = false;
  // A name, behind which there may be several servers.
  bool is_name = false;
  bool may_use_proxy = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_ADDRESS_H_
