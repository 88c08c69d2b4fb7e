#ifndef SPECTRAD_SERVER_GRPC_CONNECTIONS_H_
#define SPECTRAD_SERVER_GRPC_CONNECTIONS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/threads/mutex.h"
#include "server/core/admission.h"
#include "server/grpc/connection_limit.h"
#include "server/grpc/engine.h"

namespace spectrad {

// All of a server's connections. When Admission says that too much is arriving, this picks the
// uploads to refuse, in this order:
//
//   1. Those of callers without a token, and then those that have gone quiet.
//   2. What a connection has beyond one upload, starting with the connection that holds most, so
//      that a flood hurts only itself. That includes parked messages and paused streams.
//   3. The newest, so that the oldest gets through.
//
// Thread-safe. gRPC may let go of a socket after the server has stopped, so this shares ownership
// of the Admission.
class Connections {
 public:
  Connections(std::shared_ptr<Admission> admission, const ConnectionLimit::Options& limit)
      : admission_(std::move(admission)), limit_(admission_->ledger(), limit) {}

  // A MeterFactory. The connection stays listed for as long as the meter lives.
  std::shared_ptr<Meter> Open(ConnectionNumber number, std::function<void()> close);

  // Never null: a call whose socket has closed gets a connection of its own.
  std::shared_ptr<Connection> Find(ConnectionNumber number);

  void Sweep(Clock::time_point now);
  void TellCalls(void (OpenCall::*news)());

  int count();
  ConnectionLimit& limit() { return limit_; }

 private:
  class Listing;

  std::vector<std::shared_ptr<Connection>> All();
  void ShedUploads(Clock::time_point now);

  const std::shared_ptr<Admission> admission_;
  ConnectionLimit limit_;
  // Lets one thread shed at a time.
  Mutex shedding_;
  Mutex mutex_;
  absl::flat_hash_map<ConnectionNumber, std::shared_ptr<Connection>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_CONNECTIONS_H_
