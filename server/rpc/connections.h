#ifndef SPECTRAD_SERVER_RPC_CONNECTIONS_H_
#define SPECTRAD_SERVER_RPC_CONNECTIONS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "server/rpc/connection.h"
#include "server/rpc/connection_limit.h"
#include "server/transport/meter.h"

namespace spectrad {

// All of a server's connections, and the bound on the bytes that are arriving on them together.
//
// Above the bound, requests are refused with UNAVAILABLE. First go the uploads of callers without a
// token and those that have paused. Next goes what a connection has beyond one upload, beginning
// with the connection that holds most, so that a flood hurts only itself. That includes the streams
// that have stopped reading and found no room for their windows in the ledger. Last go the newest
// uploads, so that the oldest gets through. Thread-safe.
class Connections {
 public:
  // By how much the estimates may pass the bound: a socket's read counts until it is parsed.
  static constexpr std::int64_t kSlackBytes = std::int64_t{8} << 20;

  Connections(std::int64_t max_arriving_bytes, Ledger& ledger,
              const ConnectionLimit::Options& limit)
      : max_arriving_bytes_(max_arriving_bytes + kSlackBytes), limit_(ledger, limit) {}

  // A MeterFactory. The connection stays listed for as long as the meter lives.
  std::shared_ptr<Meter> Open(const std::string& peer, std::function<void()> close);

  // Never null: a peer whose socket has closed gets a connection of its own.
  std::shared_ptr<Connection> Find(const std::string& peer);

  void Sweep(Clock::time_point now);
  void TellCalls(void (OpenCall::*news)());

  std::int64_t arriving_bytes() const { return arriving_bytes_; }
  int count();
  ConnectionLimit& limit() { return limit_; }

  // Counts as arriving a message that is whole but waits to be admitted; negative to end that.
  void Hold(std::int64_t bytes) { arriving_bytes_ += bytes; }

 private:
  class Listing;

  std::vector<std::shared_ptr<Connection>> All();
  void ShedUploads(Clock::time_point now);

  const std::int64_t max_arriving_bytes_;
  std::atomic<std::int64_t> arriving_bytes_ = 0;
  ConnectionLimit limit_;
  std::mutex shedding_;
  std::shared_mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Connection>> by_peer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_CONNECTIONS_H_
