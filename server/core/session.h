#ifndef SPECTRAD_SERVER_CORE_SESSION_H_
#define SPECTRAD_SERVER_CORE_SESSION_H_

#include <atomic>

#include "server/core/ledger.h"

namespace spectrad {

// Who is calling. A transport has one for each connection, and keeps it until that connection's
// calls have ended. Each session has its own share of memory, and its own turns on the lanes.
//
// The token belongs to a call and not to the session, since a proxy sends many callers' calls over
// one connection.
struct Session {
  Ledger::Account requests;
  // Open streams are counted apart, or they would use up the share that their requests need.
  Ledger::Account streams;
  // Whether any call has shown a valid token, or has been admitted by a server that needs none.
  std::atomic<bool> authenticated = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_SESSION_H_
