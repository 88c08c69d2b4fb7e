#ifndef SPECTRAD_SERVER_CORE_GRANTS_H_
#define SPECTRAD_SERVER_CORE_GRANTS_H_

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "server/core/session.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad {

// What lets a caller whom gRPC has admitted into the local socket.
struct Grant {
  Identity identity = {};
  // When its certificate expires, and when the connection that showed it was opened.
  std::chrono::system_clock::time_point expires = std::chrono::system_clock::time_point::max();
  Clock::time_point connected = Clock::time_point::max();
  std::string server_secret = {};
  // Counts its copies, one of which each of its sessions holds.
  std::shared_ptr<const bool> copies = std::make_shared<bool>();
};

// The latest grants and those in use, by their clients' secrets. gRPC's ShareMemory adds them, and
// the local socket looks them up. Whether a grant's token still holds is for Admission to say.
// Thread-safe.
class Grants {
 public:
  // Names the socket that grants are for. Until then, there are none.
  void Offer(std::string socket);
  // Empty if no socket is offered, or the grant would not hold.
  v1::ShareMemoryResponse Add(Grant grant);
  std::optional<Grant> Find(const std::string& client_secret);

  // Ends the grants of all connections so far, whose certificates the old authority checked.
  void ClientCaChanged() { client_ca_since_ = Clock::now(); }
  // Whether its certificate, if any, would still be accepted.
  bool Holds(const Grant& grant) const {
    return !grant.identity.certificate || (grant.connected >= client_ca_since_.load() &&
                                           std::chrono::system_clock::now() < grant.expires);
  }

 private:
  std::atomic<Clock::time_point> client_ca_since_ = Clock::time_point::min();
  Mutex mutex_;
  std::string socket_ ABSL_GUARDED_BY(mutex_);
  // By the digest of the secret, so that the time of a lookup tells nothing about it.
  absl::flat_hash_map<Tokens::Digest, Grant> grants_ ABSL_GUARDED_BY(mutex_);
  std::deque<Tokens::Digest> oldest_first_ ABSL_GUARDED_BY(mutex_);
};

// Hexadecimal digits that nobody can guess.
std::string NewSecret();

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_GRANTS_H_
