#ifndef SPECTRAD_SERVER_RPC_ORDER_H_
#define SPECTRAD_SERVER_RPC_ORDER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/program/compile.h"
#include "kernels/threads/mutex.h"
#include "server/batching/admission.h"
#include "server/rpc/codec/request.h"
#include "server/rpc/codec/response.h"
#include "server/rpc/codec/stencil.h"

namespace spectrad {

// All that follows from a request but for the values in its tensors.
struct Order {
  Compiled compiled;
  Admission::Need need;
  Response::Layout layout;
};

// Decodes, compiles and weighs requests, and remembers the orders of recent ones: a request that
// differs from one of those only in its tensors' data costs a scan and a comparison, and no scan if
// it is like the last on its thread. Thread-safe.
class OrderCache {
 public:
  struct Reading {
    std::shared_ptr<const Order> order;
    // One for each tensor. They read from the message, which must outlive them.
    Sources sources;
  };

  explicit OrderCache(const Admission& admission) : admission_(admission) {}

  absl::StatusOr<Reading> Read(Method method, const MessageBytes& message);

 private:
  struct Entry {
    Method method;
    Scanned scanned;
    Order order;
    // Of each tensor's elements in the message.
    absl::InlinedVector<std::int64_t, 2> offsets;
    const OrderCache* owner;
    std::optional<Stencil> stencil = {};
  };

  static Reading ReadAs(std::shared_ptr<const Entry> entry, const MessageBytes& message);

  // The entries whose hashes agree, the newest first.
  struct Bucket {
    Mutex mutex;
    std::array<std::shared_ptr<const Entry>, 2> entries ABSL_GUARDED_BY(mutex);
  };

  absl::StatusOr<Order> Prepare(Method method, const Request& request) const;

  const Admission& admission_;
  std::array<Bucket, 512> buckets_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_ORDER_H_
