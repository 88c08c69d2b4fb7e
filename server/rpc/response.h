#ifndef SPECTRAD_SERVER_RPC_RESPONSE_H_
#define SPECTRAD_SERVER_RPC_RESPONSE_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "grpcpp/support/slice.h"
#include "kernels/program/compile.h"
#include "server/batching/job.h"
#include "server/rpc/request.h"

namespace spectrad {

// A serialized response with gaps for its payloads. Lanes write the results into the gaps, and
// gRPC sends that same memory.
class Response {
 public:
  // What a response takes over from the request's input.
  struct Form {
    bool as_values = false;
    bool column_major = false;
  };

  // The size of the payloads; saturates.
  static std::int64_t TensorBytes(absl::Span<const Result> results, Form form);

  static absl::StatusOr<Response> Create(absl::Span<const Result> results, Form form);

  // One for each result. They stay valid if the response is moved.
  absl::InlinedVector<Sink*, 2> sinks();

  // Adds the Execution, once every sink is full.
  grpc::Slice Finish(Method method, std::string_view device, const Outcome& outcome) &&;

 private:
  class Gap final : public Sink {
   public:
    Gap(std::byte* start, Dtype dtype, bool as_values)
        : start_(start), dtype_(dtype), as_values_(as_values) {}
    void Write(std::int64_t offset, absl::Span<const std::byte> from) override;

   private:
    std::byte* start_;
    Dtype dtype_;
    bool as_values_;
  };

  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };

  void Append(std::string_view bytes);

  std::unique_ptr<std::byte, Free> bytes_;
  std::int64_t size_ = 0;
  std::vector<Gap> gaps_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_RPC_RESPONSE_H_
