#include "client/cpp/client.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/call_threads.h"
#include "client/cpp/connection.h"
#include "client/cpp/grpc/tls.h"
#include "client/cpp/pieces.h"
#include "client/cpp/stream_queue.h"
#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

using client_internal::Attempt;
using client_internal::Connection;
using client_internal::Deadline;
using client_internal::LocalTransport;
using client_internal::Memory;
using client_internal::Request;
using client_internal::Results;
using client_internal::Rpc;

// Enough calls at once to fill the server's batches.
constexpr int kMaxAsyncCalls = 64;

// A forked child does not destroy it, since that would wait for threads that the child lacks.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeForThisProcess(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...),
          [process = client_internal::Process()](T* object) {
            if (process.IsCurrent()) delete object;
          }};
}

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
  ABSL_RETURN_IF_ERROR(connection.CheckProcess());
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

// `bytes` are those of `out`.
absl::StatusOr<Client::Result> RunInto(const Tensor& out, std::span<std::byte> bytes,
                                       Connection& connection, Rpc rpc, const TensorView& input,
                                       v1::ComputeRequest steps, absl::Duration timeout) {
  // A retry must find the input whole.
  const Memory offered = {Overlap(bytes, input.bytes) ? std::span<std::byte>() : bytes};
  ABSL_ASSIGN_OR_RETURN(Client::Result result,
                        OnlyResult(RunSteps(connection, rpc, input, std::move(steps), timeout,
                                            {&offered, bytes.empty() ? 0U : 1U})));
  const Tensor& output = result.output;
  if (output.dtype() != out.dtype() || output.shape() != out.shape() ||
      (output.column_major() != out.column_major() && out.shape().size() > 1)) {
    return absl::InvalidArgumentError(
        absl::StrCat("out is ", TypeToString(out), ", but the result is ", TypeToString(output)));
  }
  if (output.bytes().data() != bytes.data())
    connection.threads().Copy(output.bytes(), bytes.data());
  result.output = out;
  return result;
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
  client.connection_ = MakeForThisProcess<Connection>(parsed, options, credentials);
  client.threads_ = MakeForThisProcess<client_internal::CallThreads>(kMaxAsyncCalls);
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
  return OnlyResult(RunSteps(*connection_, Rpc::kFft, input, WithFft(options), timeout_));
}

absl::StatusOr<Client::Result> Client::TopK(const TensorView& input,
                                            const v1::TopKOptions& options) const {
  v1::ComputeRequest request;
  *request.add_steps()->mutable_top_k() = options;
  return OnlyResult(RunSteps(*connection_, Rpc::kTopK, input, std::move(request), timeout_));
}

absl::StatusOr<Client::Result> Client::Compute(const TensorView& input,
                                               absl::Span<const v1::Step> steps) const {
  return OnlyResult(RunSteps(*connection_, Rpc::kCompute, input, WithSteps(steps), timeout_));
}

absl::StatusOr<std::vector<Client::Result>> Client::Compute(
    const TensorView& input, absl::Span<const v1::Step> steps,
    absl::Span<const std::vector<v1::Step>> branches) const {
  if (branches.empty()) return absl::InvalidArgumentError("give at least one branch");
  v1::ComputeRequest request = WithSteps(steps);
  for (const std::vector<v1::Step>& branch : branches) {
    request.add_branches()->mutable_steps()->Assign(branch.begin(), branch.end());
  }
  return RunSteps(*connection_, Rpc::kCompute, input, std::move(request), timeout_);
}

absl::StatusOr<SharedTensor> Client::Empty(Dtype dtype, std::vector<std::int64_t> shape,
                                           bool column_major) const {
  ABSL_RETURN_IF_ERROR(connection_->CheckProcess());
  ABSL_ASSIGN_OR_RETURN(const std::int64_t bytes, client_internal::TensorBytes(dtype, shape));
  const Deadline deadline = Deadline::After(timeout_);
  Memory memory;
  ABSL_RETURN_IF_ERROR(connection_->Retry(deadline, [&](LocalTransport* local) {
    if (local == nullptr || bytes == 0) return Attempt();
    Attempt attempt = local->buffers().ForTensor(bytes, deadline, memory);
    return attempt.short_of_memory ? Attempt() : attempt;
  }));
  if (memory.buffer == 0) {
    ABSL_ASSIGN_OR_RETURN(memory, connection_->memory().Allocate(bytes));
  }
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Create(dtype, std::move(shape), memory.bytes,
                                                      memory.owner, column_major));
  return SharedTensor(std::move(tensor), memory.bytes, memory.buffer != 0);
}

absl::StatusOr<Client::Result> Client::FftInto(const SharedTensor& out, const TensorView& input,
                                               const v1::FftOptions& options) const {
  return RunInto(out.tensor_, out.bytes(), *connection_, Rpc::kFft, input, WithFft(options),
                 timeout_);
}

absl::StatusOr<Client::Result> Client::ComputeInto(const SharedTensor& out, const TensorView& input,
                                                   absl::Span<const v1::Step> steps) const {
  return RunInto(out.tensor_, out.bytes(), *connection_, Rpc::kCompute, input, WithSteps(steps),
                 timeout_);
}

absl::StatusOr<Client::Kept> Client::Keep(const TensorView& tensor) const {
  // A request fills in the shape and checks it.
  ABSL_ASSIGN_OR_RETURN(const Request request, RequestFor(*connection_, Rpc::kCompute, tensor, {}));
  TensorView view = request.input().view;
  ABSL_RETURN_IF_ERROR(
      client_internal::CheckTensorBytes(view.dtype, view.shape, view.bytes.size()));
  std::shared_ptr<const client_internal::Snapshot> snapshot =
      connection_->snapshots().Add(view.bytes);
  view.bytes = std::as_bytes(std::span(snapshot->bytes));
  return Kept(std::move(view), std::move(snapshot));
}

std::future<absl::StatusOr<Client::Result>> Client::ComputeAsync(
    const TensorView& input, absl::Span<const v1::Step> steps) const {
  // A packaged_task would keep the copy of the input for as long as the future lives.
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Result>>>();
  std::future<absl::StatusOr<Result>> future = promise->get_future();
  const Deadline deadline = Deadline::After(timeout_);
  absl::StatusOr<Request> request =
      RequestFor(*connection_, Rpc::kCompute, input, WithSteps(steps));
  const absl::Status status =
      request.ok() ? request->OwnInput(connection_->memory()) : request.status();
  if (!status.ok()) {
    promise->set_value(status);
    return future;
  }
  threads_->Start([promise, connection = connection_, deadline, own = *std::move(request)] {
    promise->set_value(OnlyResult(RunInPieces(*connection, own, {}, deadline)));
  });
  return future;
}

Client::Stream Client::OpenStream(absl::Span<const v1::Step> steps,
                                  Stream::Receiver receiver) const {
  Stream stream;
  stream.connection_ = connection_;
  absl::StatusOr<Request> request = RequestFor(*connection_, Rpc::kStream, {}, WithSteps(steps));
  if (request.ok()) {
    stream.queue_ = MakeForThisProcess<client_internal::StreamQueue>(
        connection_, *std::move(request), timeout_, std::move(receiver));
  } else {
    stream.queue_ = request.status();
  }
  return stream;
}

absl::StatusOr<v1::DescribeResponse> Client::Describe() const {
  ABSL_RETURN_IF_ERROR(connection_->CheckProcess());
  const Deadline deadline = Deadline::After(timeout_);
  v1::DescribeResponse server;
  ABSL_RETURN_IF_ERROR(connection_->Retry(deadline, [&](LocalTransport* local) {
    return local != nullptr ? local->Describe(deadline, server)
                            : connection_->grpc()->Describe(deadline, server);
  }));
  return server;
}

absl::Status Client::Health() const {
  ABSL_RETURN_IF_ERROR(connection_->CheckProcess());
  const Deadline deadline = Deadline::After(timeout_);
  if (connection_->grpc() == nullptr) return connection_->dialer().Health(deadline);
  return connection_->grpc()->Health(deadline);
}

Client::Stream::Stream(Stream&&) noexcept = default;
Client::Stream& Client::Stream::operator=(Stream&&) noexcept = default;
Client::Stream::~Stream() = default;

absl::StatusOr<client_internal::StreamQueue*> Client::Stream::queue() const {
  ABSL_RETURN_IF_ERROR(connection_->CheckProcess());
  if (!queue_.ok()) return queue_.status();
  return queue_->get();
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
