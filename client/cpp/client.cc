#include "client/cpp/client.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/client_state.h"
#include "client/cpp/grpc/tls.h"
#include "client/cpp/pieces.h"
#include "client/cpp/stream_queue.h"
#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

using client_internal::Attempt;
using client_internal::ClientState;
using client_internal::Connection;
using client_internal::Deadline;
using client_internal::LocalTransport;
using client_internal::MakeForThisProcess;
using client_internal::Memory;
using client_internal::Process;
using client_internal::Request;
using client_internal::Results;
using client_internal::Rpc;

v1::ComputeRequest WithSteps(absl::Span<const v1::Step> steps) {
  v1::ComputeRequest request;
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  return request;
}

v1::ComputeRequest WithFft(const v1::FftOptions& options) {
  v1::ComputeRequest request;
  *request.add_steps()->mutable_fft() = options;
  return request;
}

absl::StatusOr<Request> RequestFor(Connection& connection, Rpc rpc, const TensorView& input,
                                   v1::ComputeRequest steps) {
  absl::StatusOr<Request> request = Request::Create(rpc, std::move(steps), connection.snapshots());
  if (request.ok()) request->SetInput(input, connection.snapshots());
  return request;
}

absl::StatusOr<Results> RunSteps(Connection& connection, Rpc rpc, const TensorView& input,
                                 v1::ComputeRequest steps, absl::Duration timeout,
                                 client_internal::Outputs offered = {}) {
  const Deadline deadline = Deadline::After(timeout);
  const absl::StatusOr<Request> request = RequestFor(connection, rpc, input, std::move(steps));
  if (!request.ok()) return request.status();
  return RunInPieces(connection, *request, offered, deadline);
}

absl::StatusOr<Client::Result> OnlyResult(absl::StatusOr<Results> results) {
  if (!results.ok()) return results.status();
  return std::move(results->front());
}

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

std::string TypeToString(const Tensor& tensor) {
  return absl::StrCat(NameOf(tensor.dtype()), " ", ShapeToString(tensor.shape()),
                      tensor.shape().size() > 1 && tensor.column_major() ? ", column-major" : "");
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

v1::Tensor ToProto(const Client::Kept& kept) {
  TensorView header = kept.view_;
  header.bytes = {};
  v1::Tensor message = ToProto(header);
  if (!kept.view_.bytes.empty()) message.set_digest(kept.snapshot_->digest);
  return message;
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
  std::shared_ptr<grpc::ChannelCredentials> credentials;
  if (parsed.local_path.empty()) {
    ABSL_ASSIGN_OR_RETURN(credentials, client_internal::CredentialsFor(options.tls));
  } else if (options.tls || !options.shared_memory) {
    return absl::InvalidArgumentError(
        absl::StrCat(address, options.tls ? " does not use TLS" : " needs shared_memory",
                     ": give HOST:PORT or unix:PATH to use gRPC"));
  }
  Client client;
  client.state_ =
      std::make_shared<ClientState>(MakeForThisProcess<Connection>(parsed, options, credentials));
  client.timeout_ = options.timeout;
  return client;
}

Client Client::WithTimeout(absl::Duration timeout) const {
  Client client = *this;
  client.timeout_ = timeout;
  return client;
}

absl::StatusOr<Connection*> Client::connection() const {
  ABSL_ASSIGN_OR_RETURN(const ClientState* const state, state_->OfThisProcess());
  return state->connection().get();
}

absl::StatusOr<Results> Client::Run(Rpc rpc, const TensorView& input,
                                    v1::ComputeRequest steps) const {
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  return RunSteps(*own, rpc, input, std::move(steps), timeout_);
}

absl::StatusOr<Client::Result> Client::RunInto(const SharedTensor& out, Rpc rpc,
                                               const TensorView& input,
                                               v1::ComputeRequest steps) const {
  if (out.in_shared_memory() && out.forks_ != Process::Forks()) {
    return absl::InvalidArgumentError(
        "out was made before a fork, so the parent shares its memory: make another with Empty()");
  }
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  const std::span<std::byte> bytes = out.bytes();
  // A retry must find the input whole.
  const Memory offered = {Overlap(bytes, input.bytes) ? std::span<std::byte>() : bytes};
  ABSL_ASSIGN_OR_RETURN(Result result,
                        OnlyResult(RunSteps(*own, rpc, input, std::move(steps), timeout_,
                                            {&offered, bytes.empty() ? 0U : 1U})));
  const Tensor& output = result.output;
  if (output.dtype() != out.dtype() || output.shape() != out.shape() ||
      (output.column_major() != out.column_major() && out.shape().size() > 1)) {
    return absl::InvalidArgumentError(absl::StrCat("out is ", TypeToString(out.tensor_),
                                                   ", but the result is ", TypeToString(output)));
  }
  if (output.bytes().data() != bytes.data()) own->threads().Copy(output.bytes(), bytes.data());
  result.output = out.tensor_;
  return result;
}

absl::StatusOr<Client::Result> Client::Fft(const TensorView& input,
                                           const v1::FftOptions& options) const {
  return OnlyResult(Run(Rpc::kFft, input, WithFft(options)));
}

absl::StatusOr<Client::Result> Client::TopK(const TensorView& input,
                                            const v1::TopKOptions& options) const {
  v1::ComputeRequest request;
  *request.add_steps()->mutable_top_k() = options;
  return OnlyResult(Run(Rpc::kTopK, input, std::move(request)));
}

absl::StatusOr<Client::Result> Client::Compute(const TensorView& input,
                                               absl::Span<const v1::Step> steps) const {
  return OnlyResult(Run(Rpc::kCompute, input, WithSteps(steps)));
}

absl::StatusOr<std::vector<Client::Result>> Client::Compute(
    const TensorView& input, absl::Span<const v1::Step> steps,
    absl::Span<const std::vector<v1::Step>> branches) const {
  if (branches.empty()) return absl::InvalidArgumentError("give at least one branch");
  v1::ComputeRequest request = WithSteps(steps);
  for (const std::vector<v1::Step>& branch : branches) {
    request.add_branches()->mutable_steps()->Assign(branch.begin(), branch.end());
  }
  return Run(Rpc::kCompute, input, std::move(request));
}

absl::StatusOr<SharedTensor> Client::Empty(Dtype dtype, std::vector<std::int64_t> shape,
                                           bool column_major) const {
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  ABSL_ASSIGN_OR_RETURN(const std::int64_t bytes, client_internal::TensorBytes(dtype, shape));
  const Deadline deadline = Deadline::After(timeout_);
  Memory memory;
  ABSL_RETURN_IF_ERROR(own->Retry(deadline, [&](LocalTransport* local) {
    if (local == nullptr || bytes == 0) return Attempt();
    Attempt attempt = local->buffers().ForTensor(bytes, deadline, memory);
    return attempt.short_of_memory ? Attempt() : attempt;
  }));
  if (memory.buffer == 0) {
    ABSL_ASSIGN_OR_RETURN(memory, own->memory().Allocate(bytes));
  }
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Create(dtype, std::move(shape), memory.bytes,
                                                      memory.owner, column_major));
  return SharedTensor(std::move(tensor), memory.bytes, memory.buffer != 0, Process::Forks());
}

absl::StatusOr<Client::Result> Client::FftInto(const SharedTensor& out, const TensorView& input,
                                               const v1::FftOptions& options) const {
  return RunInto(out, Rpc::kFft, input, WithFft(options));
}

absl::StatusOr<Client::Result> Client::ComputeInto(const SharedTensor& out, const TensorView& input,
                                                   absl::Span<const v1::Step> steps) const {
  return RunInto(out, Rpc::kCompute, input, WithSteps(steps));
}

absl::StatusOr<Client::Kept> Client::Keep(const TensorView& tensor) const {
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  // A request fills in the shape and checks it.
  ABSL_ASSIGN_OR_RETURN(const Request request, RequestFor(*own, Rpc::kCompute, tensor, {}));
  TensorView view = request.input().view;
  ABSL_RETURN_IF_ERROR(
      client_internal::CheckTensorBytes(view.dtype, view.shape, view.bytes.size()));
  std::shared_ptr<const client_internal::Snapshot> snapshot = own->snapshots().Add(view.bytes);
  view.bytes = std::as_bytes(std::span(snapshot->bytes));
  return Kept(std::move(view), std::move(snapshot));
}

std::future<absl::StatusOr<Client::Result>> Client::ComputeAsync(
    const TensorView& input, absl::Span<const v1::Step> steps) const {
  // A packaged_task would keep the copy of the input for as long as the future lives.
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Result>>>();
  std::future<absl::StatusOr<Result>> future = promise->get_future();
  const Deadline deadline = Deadline::After(timeout_);
  const auto start = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const ClientState* const state, state_->OfThisProcess());
    const std::shared_ptr<Connection>& own = state->connection();
    ABSL_ASSIGN_OR_RETURN(Request request,
                          RequestFor(*own, Rpc::kCompute, input, WithSteps(steps)));
    ABSL_RETURN_IF_ERROR(request.OwnInput(own->memory()));
    state->threads().Start([promise, own, deadline, request = std::move(request)] {
      promise->set_value(OnlyResult(RunInPieces(*own, request, {}, deadline)));
    });
    return absl::OkStatus();
  };
  if (const absl::Status status = start(); !status.ok()) promise->set_value(status);
  return future;
}

Client::Stream Client::OpenStream(absl::Span<const v1::Step> steps,
                                  Stream::Receiver receiver) const {
  Stream stream;
  stream.queue_ = [&]() -> decltype(stream.queue_) {
    ABSL_ASSIGN_OR_RETURN(const ClientState* const state, state_->OfThisProcess());
    const std::shared_ptr<Connection>& own = stream.connection_ = state->connection();
    ABSL_ASSIGN_OR_RETURN(Request request, RequestFor(*own, Rpc::kStream, {}, WithSteps(steps)));
    return MakeForThisProcess<client_internal::StreamQueue>(own, std::move(request), timeout_,
                                                            std::move(receiver));
  }();
  return stream;
}

absl::StatusOr<v1::DescribeResponse> Client::Describe() const {
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  const Deadline deadline = Deadline::After(timeout_);
  v1::DescribeResponse server;
  ABSL_RETURN_IF_ERROR(own->Retry(deadline, [&](LocalTransport* local) {
    return local != nullptr ? local->Describe(deadline, server)
                            : own->grpc()->Describe(deadline, server);
  }));
  return server;
}

absl::Status Client::Health() const {
  ABSL_ASSIGN_OR_RETURN(Connection* const own, connection());
  const Deadline deadline = Deadline::After(timeout_);
  if (own->grpc() == nullptr) return own->dialer().Health(deadline);
  return own->grpc()->Health(deadline);
}

Client::Stream::Stream(Stream&&) noexcept = default;
Client::Stream& Client::Stream::operator=(Stream&&) noexcept = default;
Client::Stream::~Stream() = default;

absl::StatusOr<client_internal::StreamQueue*> Client::Stream::queue() const {
  if (!queue_.ok()) return queue_.status();
  if (connection_->IsOfThisProcess()) return queue_->get();
  return absl::FailedPreconditionError("this stream was opened before a fork: open another");
}

absl::Status Client::Stream::Write(const TensorView& input) {
  ABSL_ASSIGN_OR_RETURN(client_internal::StreamQueue* const open, queue());
  return open->Write(input);
}

absl::Status Client::Stream::Finish() {
  ABSL_ASSIGN_OR_RETURN(client_internal::StreamQueue* const open, queue());
  return open->Finish();
}

}  // namespace spectrad
