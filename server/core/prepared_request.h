#ifndef SPECTRAD_SERVER_CORE_PREPARED_REQUEST_H_
#define SPECTRAD_SERVER_CORE_PREPARED_REQUEST_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/codec/request.h"
#include "server/codec/response.h"
#include "server/core/admission.h"

namespace spectrad {

// How a request comes, and where its results go.
enum class Delivery { kGrpc, kLocal, kLocalToBuffers };

// All that follows from a request's header: everything but the elements of its tensors.
struct PreparedRequest {
  // A tensor that has a `place`, a `digest` or both.
  struct Reference {
    int tensor;
    std::string field;
    std::int64_t bytes;
    std::optional<int> place;
    std::string digest;
    // False if the digest stands for it.
    bool has_payload;
  };

  Delivery delivery = Delivery::kGrpc;
  std::vector<Reference> references;
  // The size of the payloads that come with a digest.
  std::int64_t hashed_bytes = 0;
  // Its pointers into the header are no longer valid.
  Compiled compiled;
  // For each of `compiled.feeds`, the number of its tensor; -1 for a scalar.
  std::vector<int> tensor_of_feed;
  Admission::MemoryNeed need;
  Response::Layout layout;
};

// Decodes, compiles and checks requests, and remembers the recent ones. A request that differs from
// one of those only in its tensors' `data` costs just a scan and a comparison. Thread-safe.
class RequestCache {
 public:
  using Sources = absl::InlinedVector<std::unique_ptr<Source>, 2>;

  explicit RequestCache(const Admission& admission) : admission_(admission) {}

  // Adds to `sources` one for each tensor. They read from the message, which must outlive them.
  // That of a Reference is good only if its payload is in the message.
  absl::StatusOr<std::shared_ptr<const PreparedRequest>> Prepare(Method method, Delivery delivery,
                                                                 const MessageBytes& message,
                                                                 Sources& sources);

 private:
  struct Entry : PreparedRequest {
    Scanned scanned;
    // Where each tensor's elements start in the message.
    absl::InlinedVector<std::int64_t, 2> offsets;
  };

  // The entries whose hashes agree, the newest first.
  struct Bucket {
    Mutex mutex;
    std::array<std::shared_ptr<const Entry>, 2> entries ABSL_GUARDED_BY(mutex);
  };

  static std::shared_ptr<const Entry> Find(Bucket& bucket, Method method, Delivery delivery,
                                           const Scanned& scanned);

  const Admission& admission_;
  std::array<Bucket, 512> buckets_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_PREPARED_REQUEST_H_
