#ifndef SPECTRAD_SERVER_CODEC_RESPONSE_H_
#define SPECTRAD_SERVER_CODEC_RESPONSE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/backend/backend.h"
#include "kernels/steps/compile.h"
#include "server/batching/job.h"
#include "server/codec/request.h"
#include "server/codec/values.h"

namespace spectrad {

// A finished response: the part of `memory` that is the serialized message.
struct ResponseBytes {
  ResultBytes memory = {nullptr, nullptr};
  absl::Span<std::byte> message = {};
};

// A serialized response with gaps for its payloads. Lanes write the results into the gaps, and the
// transport sends that same memory, so a result is never copied into a message.
//
//   response.Open(Response::LayOut(method, results, form), memory);
//   ... run a job that writes to response.sinks() ...
//   ResponseBytes bytes = response.Finish(device, outcome);
//
// Many threads may write separate parts of the sinks at once. All else is for one thread at a time.
class Response {
 public:
  // What a response takes over from the request's input.
  struct Form {
    bool as_values = false;
    bool column_major = false;
    // False if the results go to shared memory, and the message has only their types.
    bool has_payloads = true;

    std::int64_t BytesOf(const TensorType& type) const {
      return has_payloads ? PayloadBytes(type, as_values) : 0;
    }
  };

  static Form FormFor(const DecodedRequest& request) {
    return {request.tensors[0].as_values, request.header.input().column_major()};
  }

  // The size of the payloads; saturates.
  static std::int64_t TensorBytes(absl::Span<const Result> results, Form form);

  // All of a response that its request's header decides.
  struct Layout {
    struct Part {
      std::string header;
      Dtype dtype;
      std::int64_t payload_bytes;
    };

    std::vector<Part> parts;
    Method method = Method::kCompute;
    bool as_values = false;
    // With room for what Finish() adds.
    std::int64_t bytes = 0;
  };

  // The payloads must be within a message's limit.
  static Layout LayOut(Method method, absl::Span<const Result> results, Form form);

  // `memory` has the layout's bytes. UNAVAILABLE if it is null.
  absl::Status Open(const Layout& layout, ResultMemory memory);

  // One for each result.
  absl::InlinedVector<Sink*, 2> sinks();

  // Adds the Execution, once every sink is full, and gives up the memory.
  ResponseBytes Finish(std::string_view device, const Outcome& outcome);

 private:
  class Gap final : public Sink {
   public:
    Gap(Place place, Dtype dtype, bool as_values)
        : place_(place), dtype_(dtype), as_values_(as_values) {}
    void Write(std::int64_t offset, absl::Span<const std::byte> from) override;
    Place PlaceAt(std::int64_t offset) const override {
      return as_values_ ? Place{} : Place{place_.location, place_.bytes.subspan(offset)};
    }

   private:
    Place place_;
    Dtype dtype_;
    bool as_values_;
  };

  void Append(std::string_view bytes);

  ResultBytes bytes_ = {nullptr, nullptr};
  // Where the message lies in `bytes_`.
  std::int64_t start_ = 0;
  std::int64_t end_ = 0;
  absl::InlinedVector<Gap, 2> gaps_;
  Method method_ = Method::kCompute;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_RESPONSE_H_
