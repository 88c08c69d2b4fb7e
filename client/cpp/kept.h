#ifndef SPECTRAD_CLIENT_CPP_KEPT_H_
#define SPECTRAD_CLIENT_CPP_KEPT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "client/cpp/attempt.h"
#include "client/cpp/process.h"

namespace spectrad::client_internal {

// The bytes of a Client::Kept, and their SHA-256.
struct Snapshot {
  std::string bytes;
  std::string digest;
};

// The snapshots of a client that are still alive. Thread-safe, and a forked child may use it.
class Snapshots {
 public:
  // Copies `bytes`. Equal bytes give the same snapshot.
  std::shared_ptr<const Snapshot> Add(std::span<const std::byte> bytes);

  // These return null if there is none. The second finds only a snapshot's own bytes, all of them.
  std::shared_ptr<const Snapshot> WithDigest(const std::string& digest);
  std::shared_ptr<const Snapshot> At(std::span<const std::byte> bytes);

 private:
  std::map<std::string, std::weak_ptr<const Snapshot>> by_digest_ ABSL_GUARDED_BY(fork_mutex);
  std::map<const void*, std::weak_ptr<const Snapshot>> by_address_ ABSL_GUARDED_BY(fork_mutex);
};

// The kept tensors of a request that travel with their payloads.
using Digests = absl::Span<const std::string>;

// Sends the payloads of kept tensors to a server that lacks them. Requests take turns at that, so
// of many threads or pieces that miss a tensor at once, only the first sends it. Thread-safe.
class Uploads {
 public:
  // `send` tries the request, on the same server each time.
  Attempt Send(absl::FunctionRef<Attempt(Digests)> send, std::string_view address,
               const Deadline& deadline);

 private:
  std::timed_mutex turn_;
  std::atomic<std::int64_t> count_ = 0;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_KEPT_H_
