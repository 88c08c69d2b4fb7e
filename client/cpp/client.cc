#include "client/cpp/client.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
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

// Protobuf's limit on a message, less a margin for its framing.
constexpr std::size_t kMaxRequestBytes = std::numeric_limits<int>::max() - (1 << 20);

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

absl::Status Unfit(std::string_view what, std::string_view path, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat(what, " '", path, "' ", why));
}

absl::StatusOr<std::string> ReadPem(std::string_view what, const std::string& path) {
  // Many times a system's whole list of authorities.
  constexpr std::size_t kMaxBytes = 4 << 20;
  std::string text(kMaxBytes, '\0');
  std::ifstream file(path);
  if (file.read(text.data(), text.size())) return Unfit(what, path, "is too large for a PEM file");
  if (!file.eof()) return Unfit(what, path, absl::StrCat("cannot be read: ", std::strerror(errno)));
  return text.substr(0, file.gcount());
}

// The first object in `text` of the type that `read` reads, or null. Never asks for a password.
template <typename T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& text,
                                          T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input(BIO_new_mem_buf(text.data(), text.size()),
                                                  BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return {input != nullptr ? read(input.get(), nullptr, no_password, nullptr) : nullptr, release};
}

// gRPC would take unfit files, and fail each call without saying which it was.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const std::optional<Client::Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert_file.empty() != tls->key_file.empty()) {
    return absl::InvalidArgumentError(tls->key_file.empty()
                                          ? "a client certificate is given without its key"
                                          : "a client key is given without its certificate");
  }
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  grpc::SslCredentialsOptions pem;
  if (!tls->ca_file.empty()) {
    constexpr std::string_view kCa = "the CA file";
    ABSL_ASSIGN_OR_RETURN(pem.pem_root_certs, ReadPem(kCa, tls->ca_file));
    if (ParsePem(pem.pem_root_certs, PEM_read_bio_X509_AUX, X509_free) == nullptr) {
      return Unfit(kCa, tls->ca_file, "holds no PEM certificate");
    }
  }
  if (!tls->cert_file.empty()) {
    constexpr std::string_view kCert = "the client certificate";
    constexpr std::string_view kKey = "the client key";
    ABSL_ASSIGN_OR_RETURN(pem.pem_cert_chain, ReadPem(kCert, tls->cert_file));
    ABSL_ASSIGN_OR_RETURN(pem.pem_private_key, ReadPem(kKey, tls->key_file));
    const auto cert = ParsePem(pem.pem_cert_chain, PEM_read_bio_X509_AUX, X509_free);
    const auto key = ParsePem(pem.pem_private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
    if (cert == nullptr) return Unfit(kCert, tls->cert_file, "holds no PEM certificate");
    if (key == nullptr) return Unfit(kKey, tls->key_file, "holds no unencrypted PEM key");
    if (X509_check_private_key(cert.get(), key.get()) != 1) {
      return Unfit(kKey, tls->key_file, absl::StrCat("is not the key of '", tls->cert_file, "'"));
    }
  }
  return grpc::SslCredentials(pem);
}

// Why there is no connection to `address`. gRPC tells it only in the words of `failure`.
std::string ConnectionFailure(std::string_view address, const std::optional<Client::Tls>& tls,
                              std::string_view failure) {
  const auto says = [&](auto... words) {
    return (absl::StrContainsIgnoreCase(failure, words) || ...);
  };
  const std::string server = absl::StrCat("the server at ", address);
  if (says("certificate verify failed", "CERTIFICATE_VERIFY_FAILED")) {
    return absl::StrCat("the certificate of ", server, " is out of date, or not signed by ",
                        tls && !tls->ca_file.empty() ? absl::StrCat("a CA in '", tls->ca_file, "'")
                                                     : "a CA that this system trusts");
  }
  if (says("not in peer certificate", "hostname verification")) {
    return absl::StrCat("the certificate of ", server, " is for another host name");
  }
  if (says("wrong version number", "WRONG_VERSION_NUMBER", "packet length too long")) {
    return absl::StrCat(server, " does not use TLS");
  }
  // A server that turns a client away in the handshake gives no reason.
  if (says("socket closed", "reset by peer", "broken pipe", "end of TCP stream", "alert",
           "handshake")) {
    return absl::StrCat(server, " closed the connection; it may ",
                        !tls                     ? "need TLS"
                        : tls->cert_file.empty() ? "need a client certificate"
                                                 : "not trust the client certificate");
  }
  return absl::StrCat("no spectrad server answers at ", address);
}

std::shared_ptr<grpc::Channel> OpenChannel(
    const std::string& address, const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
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
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

absl::Status CheckSize(std::string_view what, std::size_t bytes) {
  if (bytes <= kMaxRequestBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " has ", bytes, " bytes, but a message can hold ", kMaxRequestBytes));
}

absl::Status SetInput(const TensorView& input, v1::Tensor& message) {
  ABSL_RETURN_IF_ERROR(CheckSize("the input", input.bytes.size()));
  message = ToProto(input);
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
                                            absl::Span<const v1::Step> steps,
                                            absl::Span<const v1::Step> branch = {}) {
  const auto has = [&](auto operation) {
    return std::ranges::any_of(steps, operation) || std::ranges::any_of(branch, operation);
  };
  const bool peaks = has(&v1::Step::has_peaks);
  return TakeResult(execution, *message.mutable_output(),
                    peaks || has(&v1::Step::has_top_k) ? message.mutable_indices() : nullptr,
                    peaks ? message.mutable_positions() : nullptr);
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

// Makes calls by name, so that one path serves both spectrad's service and the health service.
class Client::Connection {
 public:
  Connection(std::string_view address, Options options,
             const std::shared_ptr<grpc::ChannelCredentials>& credentials)
      : address_(address),
        options_(std::move(options)),
        channel_(OpenChannel(address_, credentials)) {}

  const std::string& address() const { return address_; }

  absl::Status Call(const std::string& method, const MessageLite& request,
                    MessageLite& response) const {
    ABSL_RETURN_IF_ERROR(CheckSize("the request", request.ByteSizeLong()));
    grpc::ClientContext context;
    if (options_.timeout != absl::InfiniteDuration()) {
      context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout));
    }
    if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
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
      message =
          absl::StrCat(ConnectionFailure(address_, options_.tls, message), " (", message, ")");
    } else if (code == absl::StatusCode::kDeadlineExceeded) {
      message = absl::StrCat("no answer from ", address_, " within the timeout of ",
                             absl::FormatDuration(options_.timeout));
    } else if (code == absl::StatusCode::kUnimplemented && message.empty()) {
      message = absl::StrCat("the server at ", address_, " does not offer ", method);
    }
    return {code, message};
  }

  const std::string address_;
  const Options options_;
  const std::shared_ptr<grpc::Channel> channel_;
};

absl::StatusOr<Client> Client::Create(std::string_view address) { return Create(address, {}); }

absl::StatusOr<Client> Client::Create(std::string_view address, const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckAddress(address));
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the timeout is ", absl::FormatDuration(options.timeout), ", but must be above 0"));
  }
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("the token must be printable ASCII, without spaces");
  }
  ABSL_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(options.tls));
  return Client(std::make_unique<Connection>(address, options, credentials));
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
  return TakeResult(response.execution(), *response.mutable_output());
}

absl::StatusOr<Client::Result> Client::TopK(const TensorView& input,
                                            const v1::TopKOptions& options) const {
  v1::TopKRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  *request.mutable_options() = options;
  v1::TopKResponse response;
  ABSL_RETURN_IF_ERROR(connection_->Call("/spectrad.v1.SpectralService/TopK", request, response));
  return TakeResult(response.execution(), *response.mutable_output(), response.mutable_indices());
}

absl::StatusOr<Client::Result> Client::Compute(const TensorView& input,
                                               absl::Span<const v1::Step> steps) const {
  v1::ComputeRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  v1::ComputeResponse response;
  ABSL_RETURN_IF_ERROR(
      connection_->Call("/spectrad.v1.SpectralService/Compute", request, response));
  return TakeComputed(response.execution(), response, steps);
}

absl::StatusOr<std::vector<Client::Result>> Client::Compute(
    const TensorView& input, absl::Span<const v1::Step> steps,
    absl::Span<const std::vector<v1::Step>> branches) const {
  if (branches.empty()) return absl::InvalidArgumentError("give at least one branch");
  v1::ComputeRequest request;
  ABSL_RETURN_IF_ERROR(SetInput(input, *request.mutable_input()));
  request.mutable_steps()->Assign(steps.begin(), steps.end());
  for (const std::vector<v1::Step>& branch : branches) {
    request.add_branches()->mutable_steps()->Assign(branch.begin(), branch.end());
  }
  v1::ComputeResponse response;
  ABSL_RETURN_IF_ERROR(
      connection_->Call("/spectrad.v1.SpectralService/Compute", request, response));
  if (response.branches_size() != request.branches_size()) {
    return Malformed("branches",
                     absl::StrCat(response.branches_size(), " instead of ", branches.size()));
  }
  std::vector<Result> results;
  for (int i = 0; i < response.branches_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(
        Result result,
        TakeComputed(response.execution(), *response.mutable_branches(i), steps, branches[i]));
    results.push_back(std::move(result));
  }
  return results;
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
