#include "server/rpc/order.h"

#include <optional>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/status/status_macros.h"
#include "server/rpc/codec/tensor.h"

namespace spectrad {
namespace {

// A longer header is not remembered, which bounds the size of an entry.
constexpr std::size_t kLongestHeader = 1024;

}  // namespace

absl::StatusOr<OrderCache::Reading> OrderCache::Read(Method method, const MessageBytes& message) {
  thread_local std::shared_ptr<const Entry> last;
  thread_local bool counted_apart = false;
  if (last != nullptr && last->owner == this && last->method == method && last->stencil &&
      last->stencil->Fits(message)) {
    // With a count of references of its own, which the other threads do not fight for.
    if (!std::exchange(counted_apart, true)) {
      last = {std::make_shared<std::shared_ptr<const Entry>>(last), last.get()};
    }
    return ReadAs(last, message);
  }
  ABSL_ASSIGN_OR_RETURN(Scanned scanned, ScanRequest(method, message));
  Bucket& bucket = buckets_[absl::HashOf(method, scanned) % buckets_.size()];
  {
    const std::lock_guard lock(bucket.mutex);
    for (const std::shared_ptr<const Entry>& entry : bucket.entries) {
      if (entry == nullptr || entry->method != method || entry->scanned != scanned) continue;
      last = entry;
      counted_apart = false;
      return ReadAs(entry, message);
    }
  }

  ABSL_ASSIGN_OR_RETURN(Request request, DecodeRequest(method, scanned, message));
  ABSL_ASSIGN_OR_RETURN(Order order, Prepare(method, request));
  const auto entry = std::make_shared<Entry>(Entry{method, {}, std::move(order), {}, this});
  for (const std::unique_ptr<Source>& source : request.sources) {
    if (const auto* in_place = dynamic_cast<const InPlaceSource*>(source.get())) {
      entry->offsets.push_back(in_place->start());
    }
  }
  if (entry->offsets.size() == request.sources.size() && scanned.header.size() <= kLongestHeader) {
    entry->stencil = Stencil::Of(message, scanned.payloads);
    entry->scanned = std::move(scanned);
    const std::lock_guard lock(bucket.mutex);
    bucket.entries[1] = std::exchange(bucket.entries[0], entry);
  }
  return Reading{{entry, &entry->order}, std::move(request.sources)};
}

OrderCache::Reading OrderCache::ReadAs(std::shared_ptr<const Entry> entry,
                                       const MessageBytes& message) {
  Reading reading;
  for (const std::int64_t offset : entry->offsets) {
    reading.sources.push_back(std::make_unique<InPlaceSource>(message, offset));
  }
  const Order* order = &entry->order;
  reading.order = {std::move(entry), order};
  return reading;
}

absl::StatusOr<Order> OrderCache::Prepare(Method method, const Request& request) const {
  ABSL_ASSIGN_OR_RETURN(Compiled compiled, Compile(request.computation));
  const Response::Form form = {request.as_values, request.computation.input.column_major};
  ABSL_ASSIGN_OR_RETURN(const Admission::Need need,
                        admission_.Weigh(compiled, request.tensor_bytes,
                                         Response::TensorBytes(compiled.results, form)));
  Response::Layout layout = Response::LayOut(method, compiled.results, form);
  return Order{std::move(compiled), need, std::move(layout)};
}

}  // namespace spectrad
