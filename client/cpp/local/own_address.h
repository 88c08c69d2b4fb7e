#ifndef SPECTRAD_CLIENT_CPP_LOCAL_OWN_ADDRESS_H_
#define SPECTRAD_CLIENT_CPP_LOCAL_OWN_ADDRESS_H_

#include <future>
#include <string>

#include "absl/time/time.h"
#include "client/cpp/address.h"

namespace spectrad::client_internal {

// Says whether an address stands for exactly one server, on this machine. Not thread-safe.
class OwnAddress {
 public:
  explicit OwnAddress(const Address& address);

  // The address as ShareMemory takes it, or empty. A name is looked up in the background every 10
  // seconds of use, and only the first call waits for that, briefly.
  const std::string& Get();

 private:
  // Empty unless it is a name that must be looked up.
  std::string name_;
  int port_ = 0;
  std::string own_;
  std::future<std::string> lookup_;
  absl::Time next_lookup_ = absl::InfinitePast();
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_LOCAL_OWN_ADDRESS_H_
