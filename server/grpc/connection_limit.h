#ifndef SPECTRAD_SERVER_GRPC_CONNECTION_LIMIT_H_
#define SPECTRAD_SERVER_GRPC_CONNECTION_LIMIT_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "server/core/ledger.h"
#include "server/grpc/connection.h"

namespace spectrad {

// Keeps a server's connections within its file descriptors and its memory budget.
//
// A new connection is admitted if there is room, or if closing an idle one makes room. The longest
// idle goes first, but one that has a stream or was just in use goes after all others. If every
// connection is busy, the new one stays open without being admitted, so that it can ask for health
// or learn that the server is full. Only the newest few of those are kept.
//
// Thread-safe.
class ConnectionLimit {
 public:
  static constexpr int kFewestDescriptors = 24;

  struct Options {
    // How many descriptors the connections may have.
    int descriptors = kFewestDescriptors;
    bool tls = false;
  };

  struct Counts {
    // An estimate of the connections' memory, and the part of it that the ledger knows of.
    std::int64_t bytes = 0;
    std::int64_t ledger_bytes = 0;
    // How many idle ones have been closed for room.
    std::int64_t closed = 0;
  };

  ConnectionLimit(Ledger& ledger, const Options& options);

  void Add(const std::shared_ptr<Connection>& connection) ABSL_LOCKS_EXCLUDED(mutex_);
  void Remove(const std::shared_ptr<Connection>& connection) ABSL_LOCKS_EXCLUDED(mutex_);
  // Tries again for a connection that Add() could not admit.
  bool Admit(const std::shared_ptr<Connection>& connection) ABSL_LOCKS_EXCLUDED(mutex_);

  // Updates the estimates, which grow with uploads, and closes idle connections if they are too
  // high.
  void Sweep() ABSL_LOCKS_EXCLUDED(mutex_);

  Counts counts() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool TryAdmit(const std::shared_ptr<Connection>& connection)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Closes up to `count` connections that have been idle for `least_idle`, or fewer once they have
  // freed `bytes`. False if there is none. `why` is for the log.
  bool CloseIdle(std::int64_t count, std::int64_t bytes, Clock::duration least_idle,
                 std::string_view why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Warn(std::string_view what, std::string_view why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddBytes(std::int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Ledger& ledger_;
  const int max_admitted_;
  // What a connection takes besides its read buffer.
  const std::int64_t base_bytes_;

  Mutex mutex_;
  // With the bytes that each counts for.
  absl::flat_hash_map<std::shared_ptr<Connection>, std::int64_t> admitted_ ABSL_GUARDED_BY(mutex_);
  // The oldest first.
  std::deque<std::shared_ptr<Connection>> unadmitted_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point next_warning_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::min();
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_CONNECTION_LIMIT_H_
