#ifndef SPECTRAD_SERVER_CORE_SESSION_H_
#define SPECTRAD_SERVER_CORE_SESSION_H_

#include <atomic>
#include <optional>
#include <utility>

#include "server/core/ledger.h"
#include "server/security/tokens.h"

namespace spectrad {

// What a caller has proved of itself. Each identity has kept tensors of its own.
struct Identity {
  // Each is empty if the server asks for none.
  std::optional<Tokens::Digest> token = {};
  std::optional<Tokens::Digest> certificate = {};

  bool operator==(const Identity&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Identity& identity) {
    return H::combine(std::move(state), identity.token, identity.certificate);
  }
};

// Who is calling. A transport has one for each connection, and keeps it until that connection's
// calls have ended. Each session has its own share of memory, and its own turns on the lanes.
//
// The token belongs to a call and not to the session, since a proxy sends many callers' calls over
// one connection.
struct Session {
  Ledger::Account requests;
  // Open streams are counted apart, or they would use up the share that their requests need.
  Ledger::Account streams;
  // So are the buffers that it shares with the server.
  Ledger::Account buffers;
  const Clock::time_point opened = Clock::now();
  // Whether any call has shown a valid token, or has been admitted by a server that needs none.
  std::atomic<bool> authenticated = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_SESSION_H_
