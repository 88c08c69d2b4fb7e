// From a response to the results that a caller gets.

#ifndef SPECTRAD_CLIENT_CPP_RESULTS_H_
#define SPECTRAD_CLIENT_CPP_RESULTS_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "client/cpp/client.h"
#include "client/cpp/memory.h"
#include "client/cpp/request.h"
#include "google/protobuf/io/zero_copy_stream.h"

namespace spectrad::client_internal {

// One for each branch of a request, or just one if it has none.
using Results = std::vector<Client::Result>;

// Memory for the tensors of the results: output, indices and positions, branch by branch, less
// those that a branch lacks. The list may end early, and an entry may be empty.
using Outputs = absl::Span<const Memory>;

// Moves `outcome` to `results`, or returns its failure as one that is not to be retried.
inline Attempt Store(absl::StatusOr<Results> outcome, Results& results) {
  if (!outcome.ok()) return {outcome.status()};
  results = *std::move(outcome);
  return {};
}

// Parses the response of `rpc` as that of Compute.
absl::Status ParseResponse(Rpc rpc, google::protobuf::io::ZeroCopyInputStream& bytes,
                           v1::ComputeResponse& response);

// Checks that `response` answers `request`. A tensor's elements are in its entry of `filled`, or
// else are moved out of `response`.
absl::StatusOr<Results> TakeResults(const Request& request, v1::ComputeResponse& response,
                                    Outputs filled = {});

// The tensors of the results, in the order of Outputs.
std::vector<const Tensor*> TensorsOf(const Results& results);

// One tensor that Explain foretells.
struct ExplainedTensor {
  TensorView type;
  std::int64_t bytes;
  int branch;
};

// In the order of Outputs.
absl::StatusOr<std::vector<ExplainedTensor>> TensorsOf(const v1::ExplainResponse& explanation);

// Memory for each of `tensors`: its entry of `offered` if that has its size, and otherwise new.
absl::StatusOr<std::vector<Memory>> AllocateOutputs(absl::Span<const ExplainedTensor> tensors,
                                                    Outputs offered, MemoryCache& memory);

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_RESULTS_H_
