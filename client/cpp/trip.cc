#include "client/cpp/trip.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad::client_internal {
namespace {

using StepList = google::protobuf::RepeatedPtrField<v1::Step>;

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

// `indices` and `positions` are null unless the response should have them.
absl::StatusOr<Client::Result> TakeResult(const v1::Execution& execution, v1::Tensor& output,
                                          v1::Tensor* indices = nullptr,
                                          v1::Tensor* positions = nullptr) {
  ABSL_ASSIGN_OR_RETURN(Tensor values, TakeTensor("output", output));
  Client::Result result = {std::move(values), std::nullopt, std::nullopt, execution};
  if (indices != nullptr) {
    ABSL_ASSIGN_OR_RETURN(result.indices,
                          TakePlaces("indices", *indices, Dtype::kInt64, result.output));
  }
  if (positions != nullptr) {
    ABSL_ASSIGN_OR_RETURN(result.positions,
                          TakePlaces("positions", *positions, Dtype::kFloat64, result.output));
  }
  return result;
}

// Takes the result of `steps` and then `branch` from a ComputeResponse, or from one of its
// branches.
template <typename Message>
absl::StatusOr<Client::Result> TakeComputed(const v1::Execution& execution, Message& message,
                                            const StepList& steps, const StepList& branch = {}) {
  const auto has = [&](auto operation) {
    return std::ranges::any_of(steps, operation) || std::ranges::any_of(branch, operation);
  };
  const bool peaks = has(&v1::Step::has_peaks);
  return TakeResult(execution, *message.mutable_output(),
                    peaks || has(&v1::Step::has_top_k) ? message.mutable_indices() : nullptr,
                    peaks ? message.mutable_positions() : nullptr);
}

absl::StatusOr<Results> Alone(absl::StatusOr<Client::Result> result) {
  if (!result.ok()) return result.status();
  return Results{*std::move(result)};
}

}  // namespace

absl::StatusOr<Results> MakeTrip(Connection& connection, Rpc rpc, const TensorView& input,
                                 v1::ComputeRequest& request, const Deadline& deadline) {
  if (rpc == Rpc::kFft) {
    v1::FftRequest fft;
    *fft.mutable_input() = ToProto(input);
    *fft.mutable_options() = request.steps(0).fft();
    v1::FftResponse response;
    ABSL_RETURN_IF_ERROR(
        connection.Call("/spectrad.v1.SpectralService/Fft", fft, response, deadline));
    return Alone(TakeResult(response.execution(), *response.mutable_output()));
  }
  if (rpc == Rpc::kTopK) {
    v1::TopKRequest top_k;
    *top_k.mutable_input() = ToProto(input);
    *top_k.mutable_options() = request.steps(0).top_k();
    v1::TopKResponse response;
    ABSL_RETURN_IF_ERROR(
        connection.Call("/spectrad.v1.SpectralService/TopK", top_k, response, deadline));
    return Alone(
        TakeResult(response.execution(), *response.mutable_output(), response.mutable_indices()));
  }
  *request.mutable_input() = ToProto(input);
  const absl::Cleanup drop_input = [&request] { request.clear_input(); };
  v1::ComputeResponse response;
  ABSL_RETURN_IF_ERROR(
      connection.Call("/spectrad.v1.SpectralService/Compute", request, response, deadline));
  return TakeResults(request, response);
}

absl::StatusOr<Results> TakeResults(const v1::ComputeRequest& request,
                                    v1::ComputeResponse& response) {
  if (request.branches().empty()) {
    return Alone(TakeComputed(response.execution(), response, request.steps()));
  }
  if (response.branches_size() != request.branches_size()) {
    return Malformed("branches", absl::StrCat(response.branches_size(), " instead of ",
                                              request.branches_size()));
  }
  Results results;
  for (int i = 0; i < response.branches_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Client::Result result,
                          TakeComputed(response.execution(), *response.mutable_branches(i),
                                       request.steps(), request.branches(i).steps()));
    results.push_back(std::move(result));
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
