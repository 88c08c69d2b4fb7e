#include "server/core/prepared_request.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/trace/trace.h"

namespace spectrad {
namespace {

// A request with a longer header or program is not remembered, which bounds the size of an entry.
constexpr std::size_t kLongestHeader = 16 << 10;
constexpr std::size_t kLongestProgram = 256;

// Lists the tensors that have a place or a digest, and adds up their sizes.
void AddReferences(const DecodedRequest& request, PreparedRequest& prepared,
                   Admission::Sizes& sizes) {
  for (int i = 0; i < request.tensors.size(); ++i) {
    const v1::Tensor& tensor = *request.tensors[i].message;
    if (!tensor.has_place() && tensor.digest().empty()) continue;
    const std::int64_t bytes = TypeOf(tensor).bytes();
    const bool has_payload = request.tensors[i].in_message || tensor.has_place() || bytes == 0;
    prepared.references.push_back(
        {i, request.tensors[i].field, bytes,
         tensor.has_place() ? std::optional(tensor.place()) : std::nullopt, tensor.digest(),
         has_payload});
    if (tensor.has_place()) sizes.shared = AddSizes(sizes.shared, bytes);
    if (has_payload && !tensor.digest().empty()) sizes.copied = AddSizes(sizes.copied, bytes);
  }
}

absl::StatusOr<PreparedRequest> CompileAndCheck(Method method, Delivery delivery,
                                                const DecodedRequest& request,
                                                std::int64_t payload_bytes,
                                                const Admission& admission) {
  PreparedRequest prepared;
  prepared.delivery = delivery;
  Admission::Sizes sizes = {.request = payload_bytes, .local = delivery != Delivery::kGrpc};
  AddReferences(request, prepared, sizes);
  prepared.hashed_bytes = sizes.copied;
  for (const PreparedRequest::Reference& reference : prepared.references) {
    if (sizes.local || !reference.place) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(reference.field, ".place is only for the local socket; send data"));
  }
  ABSL_ASSIGN_OR_RETURN(prepared.compiled, Compile(request.header, request.single_step));
  const Compiled& compiled = prepared.compiled;
  Response::Form form = Response::FormFor(request);
  if (delivery == Delivery::kLocalToBuffers) {
    sizes.shared = AddSizes(sizes.shared, Response::TensorBytes(compiled.results, {}));
    form.has_payloads = false;
  }
  sizes.response = Response::TensorBytes(compiled.results, form);
  ABSL_ASSIGN_OR_RETURN(prepared.need, admission.CheckLimits(compiled, sizes));
  prepared.layout = Response::LayOut(method, compiled.results, form);
  for (const Feed& feed : compiled.feeds) {
    const auto tensor = std::ranges::find(request.tensors, feed.tensor, &DecodedTensor::message);
    prepared.tensor_of_feed.push_back(feed.tensor == nullptr ? -1
                                                             : tensor - request.tensors.begin());
  }
  return prepared;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const PreparedRequest>> RequestCache::Prepare(
    Method method, Delivery delivery, const MessageBytes& message, Sources& sources) {
  const Trace trace("decode");
  ABSL_ASSIGN_OR_RETURN(Scanned scanned, ScanRequest(method, message));
  Bucket& bucket = buckets_[absl::HashOf(method, delivery, scanned) % buckets_.size()];
  if (std::shared_ptr<const Entry> entry = Find(bucket, method, delivery, scanned)) {
    for (const std::int64_t offset : entry->offsets) {
      sources.push_back(std::make_unique<InPlaceSource>(message, offset));
    }
    return entry;
  }

  ABSL_ASSIGN_OR_RETURN(DecodedRequest request, DecodeRequest(method, scanned, message));
  ABSL_ASSIGN_OR_RETURN(
      PreparedRequest prepared,
      CompileAndCheck(method, delivery, request, scanned.payloads.bytes(), admission_));
  auto entry = std::make_shared<Entry>(Entry{std::move(prepared), std::move(scanned), {}});
  for (DecodedTensor& tensor : request.tensors) {
    if (const auto* in_place = dynamic_cast<const InPlaceSource*>(tensor.source.get())) {
      entry->offsets.push_back(in_place->start());
    }
    sources.push_back(std::move(tensor.source));
  }
  // A tensor that does not lie in place has values that must be checked each time.
  if (entry->offsets.size() == sources.size() && entry->scanned.header.size() <= kLongestHeader &&
      entry->compiled.program.primitives.size() <= kLongestProgram) {
    const Lock lock(bucket.mutex);
    bucket.entries[1] = std::exchange(bucket.entries[0], entry);
  }
  return entry;
}

std::shared_ptr<const RequestCache::Entry> RequestCache::Find(Bucket& bucket, Method method,
                                                              Delivery delivery,
                                                              const Scanned& scanned) {
  const Lock lock(bucket.mutex);
  for (const std::shared_ptr<const Entry>& entry : bucket.entries) {
    if (entry && entry->layout.method == method && entry->delivery == delivery &&
        entry->scanned == scanned)
      return entry;
  }
  return nullptr;
}

}  // namespace spectrad
