#include "client/cpp/results.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad::client_internal {
namespace {

// Consumes the first entry of `filled`.
absl::StatusOr<Tensor> TakeTensor(std::string_view field, v1::Tensor& message, Outputs& filled) {
  const Memory memory = filled.empty() ? Memory() : filled.front();
  if (!filled.empty()) filled.remove_prefix(1);
  const auto dtype = static_cast<Dtype>(message.dtype());
  std::vector<std::int64_t> shape(message.shape().begin(), message.shape().end());
  absl::StatusOr<Tensor> tensor =
      memory.bytes.empty()
          ? Tensor::Create(dtype, std::move(shape), std::move(*message.mutable_data()),
                           message.column_major())
          : Tensor::Create(dtype, std::move(shape), memory.bytes, memory.owner,
                           message.column_major());
  if (!tensor.ok()) return Malformed(field, tensor.status().message());
  return tensor;
}

// Takes a tensor that says where each element of `output` came from.
absl::StatusOr<Tensor> TakePlaces(std::string_view field, v1::Tensor& message, Outputs& filled,
                                  Dtype dtype, const Tensor& output) {
  ABSL_ASSIGN_OR_RETURN(Tensor places, TakeTensor(field, message, filled));
  if (places.dtype() != dtype || places.shape() != output.shape() ||
      places.column_major() != output.column_major()) {
    return Malformed(field,
                     absl::StrCat("not ", NameOf(dtype), " in the shape and order of the output"));
  }
  return places;
}

// `branch` is the response itself, or its branch number `index`.
absl::StatusOr<Client::Result> TakeResult(const v1::ComputeRequest& steps, int index, auto& branch,
                                          Outputs& filled) {
  const auto has = [&](auto operation) {
    return std::ranges::any_of(steps.steps(), operation) ||
           (index < steps.branches_size() &&
            std::ranges::any_of(steps.branches(index).steps(), operation));
  };
  ABSL_ASSIGN_OR_RETURN(Tensor output, TakeTensor("output", *branch.mutable_output(), filled));
  Client::Result result = {std::move(output), std::nullopt, std::nullopt, {}};
  if (has(&v1::Step::has_top_k) || has(&v1::Step::has_peaks)) {
    ABSL_ASSIGN_OR_RETURN(result.indices, TakePlaces("indices", *branch.mutable_indices(), filled,
                                                     Dtype::kInt64, result.output));
  }
  if (has(&v1::Step::has_peaks)) {
    ABSL_ASSIGN_OR_RETURN(result.positions, TakePlaces("positions", *branch.mutable_positions(),
                                                       filled, Dtype::kFloat64, result.output));
  }
  return result;
}

}  // namespace

absl::Status ParseResponse(Rpc rpc, google::protobuf::io::ZeroCopyInputStream& bytes,
                           v1::ComputeResponse& response) {
  if (rpc != Rpc::kFft) {
    // A TopKResponse has the first three fields of a ComputeResponse, under the same numbers.
    if (response.ParseFromZeroCopyStream(&bytes)) return absl::OkStatus();
  } else if (v1::FftResponse fft; fft.ParseFromZeroCopyStream(&bytes)) {
    response.set_allocated_output(fft.release_output());
    response.set_allocated_execution(fft.release_execution());
    return absl::OkStatus();
  }
  return Malformed("message", "it cannot be parsed");
}

absl::StatusOr<Results> TakeResults(const Request& request, v1::ComputeResponse& response,
                                    Outputs filled) {
  const int count = std::max(request.steps.branches_size(), 1);
  if (const int found = std::max(response.branches_size(), 1); found != count) {
    return Malformed("branches", absl::StrCat(found, " instead of ", count));
  }
  Results results;
  for (int i = 0; i < count; ++i) {
    ABSL_ASSIGN_OR_RETURN(
        Client::Result result,
        response.branches().empty()
            ? TakeResult(request.steps, i, response, filled)
            : TakeResult(request.steps, i, *response.mutable_branches(i), filled));
    result.execution = response.execution();
    results.push_back(std::move(result));
  }
  return results;
}

std::vector<const Tensor*> TensorsOf(const Results& results) {
  std::vector<const Tensor*> tensors;
  for (const Client::Result& result : results) {
    tensors.push_back(&result.output);
    if (result.indices) tensors.push_back(&*result.indices);
    if (result.positions) tensors.push_back(&*result.positions);
  }
  return tensors;
}

absl::StatusOr<std::vector<ExplainedTensor>> TensorsOf(const v1::ExplainResponse& explanation) {
  if (explanation.results().empty()) return Malformed("results", "there are none");
  std::vector<ExplainedTensor> tensors;
  for (int i = 0; i < explanation.results_size(); ++i) {
    const v1::ComputeResponse::Branch& branch = explanation.results(i);
    for (const v1::Tensor* tensor :
         {&branch.output(), branch.has_indices() ? &branch.indices() : nullptr,
          branch.has_positions() ? &branch.positions() : nullptr}) {
      if (tensor == nullptr) continue;
      TensorView type = ViewOf(*tensor);
      const absl::StatusOr<std::int64_t> bytes = TensorBytes(type.dtype, type.shape);
      if (!bytes.ok()) return Malformed("results", bytes.status().message());
      tensors.push_back({std::move(type), *bytes, i});
    }
  }
  return tensors;
}

absl::StatusOr<std::vector<Memory>> AllocateOutputs(absl::Span<const ExplainedTensor> tensors,
                                                    Outputs offered, MemoryCache& memory) {
  std::vector<Memory> outputs(tensors.size());
  for (int i = 0; i < tensors.size(); ++i) {
    if (i < offered.size() && offered[i].bytes.size() == tensors[i].bytes) {
      outputs[i] = offered[i];
    } else {
      ABSL_ASSIGN_OR_RETURN(outputs[i], memory.Allocate(tensors[i].bytes));
    }
  }
  return outputs;
}

}  // namespace spectrad::client_internal
