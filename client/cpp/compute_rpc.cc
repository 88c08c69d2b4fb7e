#include "client/cpp/compute_rpc.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad::client_internal {
namespace {

// Moves the payload out of `message`.
absl::StatusOr<Tensor> TakeTensor(std::string_view field, v1::Tensor& message) {
  absl::StatusOr<Tensor> tensor = Tensor::Create(
      static_cast<Dtype>(message.dtype()), {message.shape().begin(), message.shape().end()},
      std::move(*message.mutable_data()), message.column_major());
  if (!tensor.ok()) return Malformed(field, tensor.status().message());
  return tensor;
}

// Takes a tensor that says where each element of `output` came from.
absl::StatusOr<Tensor> TakePlaces(std::string_view field, v1::Tensor& message, Dtype dtype,
                                  const Tensor& output) {
  ABSL_ASSIGN_OR_RETURN(Tensor places, TakeTensor(field, message));
  if (places.dtype() != dtype || places.shape() != output.shape() ||
      places.column_major() != output.column_major()) {
    return Malformed(field,
                     absl::StrCat("not ", NameOf(dtype), " in the shape and order of the output"));
  }
  return places;
}

}  // namespace

absl::StatusOr<Results> SendWhole(Connection& connection, Rpc rpc, const TensorView& input,
                                  v1::ComputeRequest& request, const Deadline& deadline) {
  v1::ComputeResponse response;
  absl::Status status;
  if (rpc == Rpc::kFft) {
    v1::FftRequest fft;
    *fft.mutable_input() = ToProto(input);
    *fft.mutable_options() = request.steps(0).fft();
    v1::FftResponse answer;
    status = connection.Call("/spectrad.v1.SpectralService/Fft", fft, answer, deadline);
    response.set_allocated_output(answer.release_output());
    response.set_allocated_execution(answer.release_execution());
  } else if (rpc == Rpc::kTopK) {
    v1::TopKRequest top_k;
    *top_k.mutable_input() = ToProto(input);
    *top_k.mutable_options() = request.steps(0).top_k();
    // A TopKResponse has the first three fields of a ComputeResponse, under the same numbers.
    status = connection.Call("/spectrad.v1.SpectralService/TopK", top_k, response, deadline);
  } else {
    *request.mutable_input() = ToProto(input);
    status = connection.Call("/spectrad.v1.SpectralService/Compute", request, response, deadline);
    request.clear_input();
  }
  ABSL_RETURN_IF_ERROR(status);
  return TakeResults(request, response);
}

absl::StatusOr<Results> TakeResults(const v1::ComputeRequest& request,
                                    v1::ComputeResponse& response) {
  if (response.branches().empty()) {
    v1::ComputeResponse::Branch& only = *response.add_branches();
    only.set_allocated_output(response.release_output());
    only.set_allocated_indices(response.release_indices());
    only.set_allocated_positions(response.release_positions());
  }
  const int count = std::max(request.branches_size(), 1);
  if (response.branches_size() != count) {
    return Malformed("branches", absl::StrCat(response.branches_size(), " instead of ", count));
  }
  Results results;
  for (int i = 0; i < count; ++i) {
    const auto has = [&](auto operation) {
      return std::ranges::any_of(request.steps(), operation) ||
             (i < request.branches_size() &&
              std::ranges::any_of(request.branches(i).steps(), operation));
    };
    v1::ComputeResponse::Branch& branch = *response.mutable_branches(i);
    ABSL_ASSIGN_OR_RETURN(const Tensor output, TakeTensor("output", *branch.mutable_output()));
    results.push_back({output, std::nullopt, std::nullopt, response.execution()});
    if (has(&v1::Step::has_top_k) || has(&v1::Step::has_peaks)) {
      ABSL_ASSIGN_OR_RETURN(results[i].indices, TakePlaces("indices", *branch.mutable_indices(),
                                                           Dtype::kInt64, output));
    }
    if (has(&v1::Step::has_peaks)) {
      ABSL_ASSIGN_OR_RETURN(
          results[i].positions,
          TakePlaces("positions", *branch.mutable_positions(), Dtype::kFloat64, output));
    }
  }
  return results;
}

TensorView ViewOf(const v1::Tensor& message) {
  return {.dtype = static_cast<Dtype>(message.dtype()),
          .shape = {message.shape().begin(), message.shape().end()},
          .bytes = std::as_bytes(std::span(message.data())),
          .column_major = message.column_major()};
}

absl::Status Malformed(std::string_view field, std::string_view why) {
  return absl::InternalError(
      absl::StrCat("the server's response is malformed: ", field, ": ", why));
}

}  // namespace spectrad::client_internal
