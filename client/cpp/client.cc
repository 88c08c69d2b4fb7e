#include "client/cpp/client.h"

#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/security/credentials.h"

namespace spectrad {
namespace {

using ::google::protobuf::MessageLite;

// Protobuf's limit on a message, less room for all that is not payload.
constexpr std::size_t kMaxInputBytes = std::numeric_limits<int>::max() - (1 << 20);

absl::Status CheckAddress(std::string_view address) {
  if (address.starts_with("unix:")) return absl::OkStatus();
  const std::size_t colon = address.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string_view::npos ||
      address.find('/') != std::string_view::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the server's address is '", address, "', but must be HOST:PORT, as in 127.0.0.1:50051"));
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // By default, channels with equal arguments share one TCP connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Calls fail between attempts to reconnect, and by default those grow two minutes apart.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // gRPC follows http_proxy even to this machine, which a proxy would take to mean its own.
  if (address.starts_with("127.") || address.starts_with("localhost:") ||
      address.starts_with("[::1]:")) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

absl::Status SetInput(const TensorView& input, v1::Tensor& message) {
  if (input.bytes.size() > kMaxInputBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the input has ", input.bytes.size(), " bytes, but a request can hold ", kMaxInputBytes));
  }
  message.set_dtype(static_cast<v1::Dtype>(input.dtype));
  message.mutable_shape()->Assign(input.shape.begin(), input.shape.end());
  message.set_data(
      std::string_view(reinterpret_cast<const char*>(input.bytes.data()), input.bytes.size()));
  message.set_column_major(input.column_major);
  return absl::OkStatus();
}

absl::Status Malformed(std::string_view field, std::string_view why) {
  return absl::InternalError(
      absl::StrCat("the server's response is malformed: ", field, ": ", why));
}

// Moves the payload out of `message`.
absl::StatusOr<Tensor> TakeTensor(std::string_view field, v1::Tensor& message) {
  absl::StatusOr<Tensor> tensor = Tensor::Create(
      static_cast<Dtype>(message.dtype()), {message.shape().begin(), message.shape().end()},
      std::move(*message.mutable_data()), message.column_major());
  if (!tensor.ok()) return Malformed(field, tensor.status().message());
  return tensor;
}

// `indices` is null unless the response should have them.
absl::StatusOr<Client::Result> TakeResult(v1::Tensor& output, v1::Tensor* indices,
                                          const v1::Execution& execution) {
  ABSL_ASSIGN_OR_RETURN(Tensor values, TakeTensor("output", output));
  if (indices == nullptr) return Client::Result{std::move(values), std::nullopt, execution};

  ABSL_ASSIGN_OR_RETURN(Tensor places, TakeTensor("indices", *indices));
  if (places.dtype() != Dtype::kInt64 || places.shape() != values.shape() ||
      places.column_major() != values.column_major()) {
    return Malformed("indices", "not int64 in the shape and order of the output");
  }
  return Client::Result{std::move(values), std::move(places), execution};
}

}  // namespace

// Makes calls by name, so that one path serves both spectrad's service and the health service.
class Client::Connection {
 public:
  Connection(std::string_view address, const Options& options)
      : address_(address), timeout_(options.timeout), channel_(OpenChannel(address_)) {}

  const std::string& address() const { return address_; }

  absl::Status Call(const std::string& method, const MessageLite& request,
                    MessageLite& response) const {
    grpc::ClientContext context;
    if (timeout_ != absl::InfiniteDuration()) {
      context.set_deadline(absl::ToChronoTime(absl::Now() + timeout_));
    }
    grpc::CompletionQueue queue;
    grpc::Status status;
    const auto call =
        grpc::TemplatedGenericStub<MessageLite, MessageLite>(channel_).PrepareUnaryCall(
            &context, method, request, &queue);
    call->StartCall();
    call->Finish(&response, &status, &status);
    queue.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue.Next(&tag, &ok)) {
    }
    return Explain(method, status);
  }

 private:
  absl::Status Explain(std::string_view method, const grpc::Status& status) const {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    std::string message = status.error_message();
    // A server that is full says UNAVAILABLE too, but over a connection that works.
    if (code == absl::StatusCode::kUnavailable &&
        channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      message = absl::StrCat("no spectrad server answers at ", address_, " (", message, ")");
    } else if (code == absl::StatusCode::kDeadlineExceeded) {
      message = absl::StrCat("no answer from ", address_, " within the timeout of ",
                             absl::FormatDuration(timeout_));
    } else if (code == absl::StatusCode::kUnimplemented && message.empty()) {
      message = absl::StrCat("the server at ", address_, " does not offer ", method);
    }
    return {code, message};
  }

  const std::string address_;
  const absl::Duration timeout_;
  const std::shared_ptr<grpc::Channel> channel_;
};

absl::StatusOr<Client> Client::Create(std::string_view address) { return Create(address, {}); }

absl::StatusOr<Client> Client::Create(std::string_view address, const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckAddress(address));
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the timeout is ", absl::FormatDuration(options.timeout), ", but must be above 0"));
  }
  return Client(std::make_unique<Connection>(address, options));
}

Client::Client(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::StatusOr<Client::Result> Client::Fft(const TensorView& input,
                                           const v1::FftOptions& options) const {
  v1::FftRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  *request.mutable_options() = options;
  v1::FftResponse response;
  ABSL_RETURN_IF_ERROR(connection_->Call("/spectrad.v1.SpectralService/Fft", request, response));
  return TakeResult(*response.mutable_output(), nullptr, response.execution());
}

absl::StatusOr<Client::Result> Client::TopK(const TensorView& input,
                                            const v1::TopKOptions& options) const {
  v1::TopKRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  *request.mutable_options() = options;
  v1::TopKResponse response;
  ABSL_RETURN_IF_ERROR(connection_->Call("/spectrad.v1.SpectralService/TopK", request, response));
  return TakeResult(*response.mutable_output(), response.mutable_indices(), response.execution());
}

absl::StatusOr<Client::Result> Client::Compute(const TensorView& input,
                                               absl::Span<const v1::Step> steps) const {
  v1::ComputeRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  v1::ComputeResponse response;
  ABSL_RETURN_IF_ERROR(
      connection_->Call("/spectrad.v1.SpectralService/Compute", request, response));
  const bool selects = !steps.empty() && steps.back().has_top_k();
  return TakeResult(*response.mutable_output(), selects ? response.mutable_indices() : nullptr,
                    response.execution());
}

absl::StatusOr<v1::DescribeResponse> Client::Describe() const {
  v1::DescribeResponse response;
  ABSL_RETURN_IF_ERROR(
      connection_->Call("/spectrad.v1.SpectralService/Describe", v1::DescribeRequest(), response));
  return response;
}

absl::Status Client::Health() const {
  // These have the bytes of a HealthCheckRequest for the whole server, and of its response.
  // Generating the real messages would clash with any program that links its own copy of them.
  const google::protobuf::Empty request;
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;
  ABSL_RETURN_IF_ERROR(connection_->Call("/grpc.health.v1.Health/Check", request, response));
  if (response.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the server at ", connection_->address(), " is not serving"));
}

}  // namespace spectrad
