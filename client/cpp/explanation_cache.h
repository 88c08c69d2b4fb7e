#ifndef SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_
#define SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "kernels/threads/mutex.h"
#include "spectrad/v1/spectral.pb.h"

namespace spectrad::client_internal {

// The server's explanations of the latest requests that were too large. They expire, so that a
// client follows a server that restarts with other limits. Thread-safe.
//
// A key is a serialized request without its payloads. It takes time to make, so each entry also has
// the size of its request, by which MayHave() rules out ordinary calls.
class ExplanationCache {
 public:
  bool MayHave(std::int64_t bytes) {
    const Lock lock(mutex_);
    return std::ranges::count(entries_, bytes, &Entry::bytes) > 0;
  }

  std::optional<v1::ExplainResponse> Find(const std::string& key) {
    const Lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end() || found->expiry < absl::Now()) return std::nullopt;
    return found->explanation;
  }

  void Add(std::int64_t bytes, std::string key, const v1::ExplainResponse& explanation) {
    const Lock lock(mutex_);
    entries_.push_front({bytes, std::move(key), explanation, absl::Now() + kLifetime});
    if (entries_.size() > kMaxEntries) entries_.pop_back();
  }

 private:
  static constexpr int kMaxEntries = 32;
  static constexpr absl::Duration kLifetime = absl::Minutes(1);

  struct Entry {
    std::int64_t bytes;
    std::string key;
    v1::ExplainResponse explanation;
    absl::Time expiry;
  };

  Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_
