#include "client/cpp/client.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/call_threads.h"
#include "client/cpp/connection.h"
#include "client/cpp/pieces.h"
#include "client/cpp/stream_queue.h"
#include "client/cpp/tls.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"

namespace spectrad {
namespace {

using client_internal::Deadline;
using client_internal::Rpc;
using client_internal::RunInPieces;

v1::ComputeRequest RequestFor(absl::Span<const v1::Step> steps) {
  v1::ComputeRequest request;
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  return request;
}

absl::StatusOr<Client::Result> OnlyResult(absl::StatusOr<client_internal::Results> results) {
  if (!results.ok()) return results.status();
  return std::move(results->front());
}

}  // namespace

v1::Tensor ToProto(const TensorView& tensor) {
  v1::Tensor message;
  message.set_dtype(static_cast<v1::Dtype>(tensor.dtype));
  message.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  message.set_data(
      std::string_view(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()));
  message.set_column_major(tensor.column_major);
  return message;
}

std::optional<v1::Refusal> RefusalOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(client_internal::kRefusalType);
  if (v1::Refusal refusal; payload && refusal.ParseFromString(*payload)) return refusal;
  return std::nullopt;
}

absl::StatusOr<Client> Client::Create(std::string_view address) { return Create(address, {}); }

absl::StatusOr<Client> Client::Create(std::string_view address, const Options& options) {
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the timeout is ", absl::FormatDuration(options.timeout), ", but must be above 0"));
  }
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("the token must be printable ASCII, without spaces");
  }
  ABSL_ASSIGN_OR_RETURN(const auto parsed, client_internal::Address::Parse(address));
  if (!options.token.empty() && !options.tls && !options.insecure_token && !parsed.is_local) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token would travel unencrypted to ", address,
                     ": turn on tls, or insecure_token if the network can be trusted"));
  }
  ABSL_ASSIGN_OR_RETURN(const auto credentials, client_internal::CredentialsFor(options.tls));
  Client client;
  client.connection_ = std::make_shared<client_internal::Connection>(parsed, options, credentials);
  client.threads_ = std::make_shared<client_internal::CallThreads>();
  client.timeout_ = options.timeout;
  return client;
}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client client = *this;
  client.timeout_ = timeout;
  return client;
}

absl::StatusOr<Client::Result> Client::Fft(const TensorView& input,
                                           const v1::FftOptions& options) const {
  v1::ComputeRequest request;
  *request.add_steps()->mutable_fft() = options;
  return OnlyResult(
      RunInPieces(*connection_, Rpc::kFft, input, request, Deadline::After(timeout_)));
}

absl::StatusOr<Client::Result> Client::TopK(const TensorView& input,
                                            const v1::TopKOptions& options) const {
  v1::ComputeRequest request;
  *request.add_steps()->mutable_top_k() = options;
  return OnlyResult(
      RunInPieces(*connection_, Rpc::kTopK, input, request, Deadline::After(timeout_)));
}

absl::StatusOr<Client::Result> Client::Compute(const TensorView& input,
                                               absl::Span<const v1::Step> steps) const {
  v1::ComputeRequest request = RequestFor(steps);
  return OnlyResult(
      RunInPieces(*connection_, Rpc::kCompute, input, request, Deadline::After(timeout_)));
}

absl::StatusOr<std::vector<Client::Result>> Client::Compute(
    const TensorView& input, absl::Span<const v1::Step> steps,
    absl::Span<const std::vector<v1::Step>> branches) const {
  if (branches.empty()) return absl::InvalidArgumentError("give at least one branch");
  v1::ComputeRequest request = RequestFor(steps);
  for (const std::vector<v1::Step>& branch : branches) {
    request.add_branches()->mutable_steps()->Assign(branch.begin(), branch.end());
  }
  return RunInPieces(*connection_, Rpc::kCompute, input, request, Deadline::After(timeout_));
}

std::future<absl::StatusOr<Client::Result>> Client::ComputeAsync(
    const TensorView& input, absl::Span<const v1::Step> steps) const {
  // A packaged_task would keep the copy of the input for as long as the future lives.
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Result>>>();
  std::future<absl::StatusOr<Result>> future = promise->get_future();
  threads_->Start([promise, connection = connection_, deadline = Deadline::After(timeout_),
                   copy = ToProto(input), request = RequestFor(steps)]() mutable {
    promise->set_value(OnlyResult(
        RunInPieces(*connection, Rpc::kCompute, client_internal::ViewOf(copy), request, deadline)));
  });
  return future;
}

Client::Stream Client::OpenStream(absl::Span<const v1::Step> steps,
                                  Stream::Receiver receiver) const {
  return Stream(std::make_unique<client_internal::StreamQueue>(connection_, RequestFor(steps),
                                                               timeout_, std::move(receiver)));
}

absl::StatusOr<v1::DescribeResponse> Client::Describe() const {
  return connection_->Describe(Deadline::After(timeout_));
}

absl::Status Client::Health() const {
  // These have the bytes of a HealthCheckRequest for the whole server, and of its response.
  // Generating the real messages would clash with any program that links its own copy of them.
  const google::protobuf::Empty request;
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;
  ABSL_RETURN_IF_ERROR(
      connection_
          ->CallOnce(client_internal::kHealthCheck, request, response, Deadline::After(timeout_))
          .status);
  if (response.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the server at ", connection_->address(), " is not serving"));
}

Client::Stream::Stream(std::unique_ptr<client_internal::StreamQueue> queue)
    : queue_(std::move(queue)) {}
Client::Stream::Stream(Stream&&) noexcept = default;
Client::Stream& Client::Stream::operator=(Stream&&) noexcept = default;
Client::Stream::~Stream() = default;

absl::Status Client::Stream::Write(const TensorView& input) { return queue_->Write(input); }
absl::Status Client::Stream::Finish() { return queue_->Finish(); }

}  // namespace spectrad
