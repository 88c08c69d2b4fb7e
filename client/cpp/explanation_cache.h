#ifndef SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_
#define SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "client/cpp/request.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// The ExplainRequest for `request`.
inline Encoded WithoutPayloads(const Request& request) {
  return Encode(request, /*wrapped=*/true, [](const Payload&) { return kLeftOut; });
}

// The server's explanations of the latest requests that needed one. They expire, so that a client
// follows a server that restarts with other limits. Thread-safe.
//
// A key is a serialized request without its payloads. It takes time to make, so each entry also has
// the size of its request, which rules out most other calls.
class ExplanationCache {
 public:
  using Explanation = std::shared_ptr<const v1::ExplainResponse>;

  // Null if there is none.
  Explanation Find(const Request& request) {
    if (!MayHave(request.bytes())) return nullptr;
    const std::string key = WithoutPayloads(request).head;
    const Lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end() || found->expiry < absl::Now()) return nullptr;
    // The key says nothing of the payloads, which may not fit their shapes this time.
    return found->bytes == request.bytes() && request.CheckShapes().ok() ? found->explanation
                                                                         : nullptr;
  }

  void Add(const Request& request, Explanation explanation) {
    Entry entry = {request.bytes(), WithoutPayloads(request).head, std::move(explanation),
                   absl::Now() + kLifetime};
    const Lock lock(mutex_);
    std::erase_if(entries_, [&](const Entry& each) { return each.key == entry.key; });
    entries_.push_front(std::move(entry));
    if (entries_.size() > kMaxEntries) entries_.pop_back();
  }

 private:
  static constexpr int kMaxEntries = 32;
  static constexpr absl::Duration kLifetime = absl::Minutes(1);

  struct Entry {
    std::int64_t bytes;
    std::string key;
    Explanation explanation;
    absl::Time expiry;
  };

  bool MayHave(std::int64_t bytes) {
    const Lock lock(mutex_);
    return std::ranges::count(entries_, bytes, &Entry::bytes) > 0;
  }

  Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_EXPLANATION_CACHE_H_
