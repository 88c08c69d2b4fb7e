#include "client/cpp/connection.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"

namespace spectrad::client_internal {
namespace {

using ::google::protobuf::MessageLite;

constexpr char kDescribe[] = "/spectrad.v1.SpectralService/Describe";
constexpr absl::Duration kFirstBackOff = absl::Milliseconds(50);
constexpr absl::Duration kLongestBackOff = absl::Seconds(1);

// Doubles with each failure. The jitter keeps callers that failed together from retrying together.
absl::Duration BackOff(int failures) {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::min(kFirstBackOff * std::exp2(failures - 1), kLongestBackOff) *
         std::uniform_real_distribution(0.5, 1.0)(random);
}

// gRPC makes these statuses up for a stream that is reset, or that ends with no status. This client
// cancels no call whose status it still needs.
bool WasCutOff(grpc::StatusCode code, std::string_view message) {
  return code == grpc::CANCELLED || ((code == grpc::INTERNAL || code == grpc::UNKNOWN) &&
                                     (absl::StrContains(message, "RST_STREAM") ||
                                      absl::StrContains(message, "Stream removed")));
}

// Says why there is no connection to `address`, which gRPC tells only in the words of `failure`.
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
  // A server that rejects a client in the handshake gives no reason.
  if (says("socket closed", "reset by peer", "broken pipe", "end of TCP stream", "alert",
           "handshake")) {
    return absl::StrCat(server, " closed the connection; it may ",
                        !tls                     ? "need TLS"
                        : tls->cert_file.empty() ? "need a client certificate"
                                                 : "not trust the client certificate");
  }
  return absl::StrCat("no spectrad server answers at ", address);
}

}  // namespace

absl::Status OverMessageLimit(std::int64_t bytes, std::int64_t limit) {
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(
      "the request has ", bytes, " bytes, but the server's --max_message_bytes is ", limit));
  v1::Refusal refusal;
  refusal.set_reason(v1::Refusal::REASON_MESSAGE_LIMIT);
  refusal.set_size(bytes);
  refusal.set_limit(limit);
  status.SetPayload(kRefusalType, refusal.SerializeAsCord());
  return status;
}

Deadline Deadline::After(absl::Duration timeout) { return {absl::Now() + timeout, timeout}; }

Connection::Connection(const Address& address, Client::Options options,
                       std::shared_ptr<grpc::ChannelCredentials> credentials)
    : address_(address.text),
      options_(std::move(options)),
      channels_(address, std::move(credentials)) {}

absl::Status Connection::Call(const std::string& method, const MessageLite& request,
                              MessageLite& response, const Deadline& deadline) {
  Attempt attempt = CallOnce(method, request, response, deadline);
  const absl::Time since = absl::Now();
  for (int failures = 1;; ++failures) {
    if (method != kDescribe) FindHiddenRefusal(attempt, request, deadline);
    if (!WaitToRetry(attempt, failures, since, deadline)) return attempt.status;
    attempt = CallOnce(method, request, response, deadline);
  }
}

Connection::Attempt Connection::CallOnce(const std::string& method, const MessageLite& request,
                                         MessageLite& response, const Deadline& deadline) {
  if (const std::int64_t bytes = request.ByteSizeLong(); bytes > kMaxRequestBytes) {
    return {absl::ResourceExhaustedError(absl::StrCat(
        "the request has ", bytes, " bytes, but a message can hold ", kMaxRequestBytes))};
  }
  if (deadline.time <= absl::Now()) return {TimedOut(deadline)};
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline.time));
  if (method != kHealthCheck) Authorize(context);
  const std::shared_ptr<grpc::Channel> channel = PickChannel();
  grpc::CompletionQueue queue;
  grpc::Status status;
  const auto call = grpc::TemplatedGenericStub<MessageLite, MessageLite>(channel).PrepareUnaryCall(
      &context, method, request, &queue);
  call->StartCall();
  call->Finish(&response, &status, &status);
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return {TimedOut(deadline)};
  if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
    return {absl::UnimplementedError(
        absl::StrCat("the server at ", address_, " does not offer ", method))};
  }
  return Classify(status, context, *channel);
}

absl::StatusOr<v1::DescribeResponse> Connection::Describe(const Deadline& deadline) {
  v1::DescribeResponse server;
  ABSL_RETURN_IF_ERROR(Call(kDescribe, v1::DescribeRequest(), server, deadline));
  last_limit_ = server.max_message_bytes();
  return server;
}

void Connection::FindHiddenRefusal(Attempt& attempt, const MessageLite& request,
                                   const Deadline& deadline) {
  if (!attempt.cut_off) return;
  v1::DescribeResponse server;
  const absl::Status status = CallOnce(kDescribe, v1::DescribeRequest(), server, deadline).status;
  const std::int64_t bytes = request.ByteSizeLong();
  if (absl::IsUnauthenticated(status)) {
    attempt = {status};
  } else if (status.ok() && bytes - kHeaderBytes > server.max_message_bytes()) {
    attempt = {OverMessageLimit(bytes, server.max_message_bytes())};
  }
}

void Connection::Authorize(grpc::ClientContext& context) const {
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

Connection::Attempt Connection::Classify(const grpc::Status& status,
                                         const grpc::ClientContext& context,
                                         grpc::Channel& channel) {
  const std::string message = status.error_message();
  if (WasCutOff(status.error_code(), message)) {
    return {.status = absl::UnavailableError(
                absl::StrCat("the call to ", address_, " was cut off (", message, ")")),
            .may_retry = true,
            .cut_off = true};
  }
  const bool unavailable = status.error_code() == grpc::UNAVAILABLE;
  if (unavailable && (absl::StrContains(message, "backend unhealthy") ||
                      absl::StrContains(message, "health check call"))) {
    channels_.IgnoreHealth(channel);
    return {absl::UnavailableError(absl::StrCat("the server at ", address_, " is not serving")),
            /*may_retry=*/true};
  }
  // A server that is full says UNAVAILABLE too, but over a connection that works.
  if (unavailable && channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return {absl::UnavailableError(absl::StrCat(ConnectionFailure(address_, options_.tls, message),
                                                " (", message, ")")),
            has_reached_server_};
  }
  NoteAnswer();
  Attempt attempt = {{static_cast<absl::StatusCode>(status.error_code()), message}, unavailable};
  if (v1::StatusDetails trailer; !status.ok() && trailer.ParseFromString(status.error_details())) {
    for (const v1::StatusDetails::Detail& detail : trailer.details()) {
      if (detail.type_url() != kRefusalType) continue;
      attempt.status.SetPayload(kRefusalType, detail.value().SerializeAsCord());
    }
  }
  if (!unavailable) return attempt;
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto found = trailers.find("grpc-retry-pushback-ms"); found != trailers.end()) {
    // By gRPC's convention, anything but a count of milliseconds forbids a retry.
    std::int64_t millis = 0;
    attempt.may_retry =
        absl::SimpleAtoi({found->second.data(), found->second.size()}, &millis) && millis >= 0;
    attempt.pushback = absl::Milliseconds(millis);
  }
  return attempt;
}

absl::Status Connection::TimedOut(const Deadline& deadline) const {
  return absl::DeadlineExceededError(absl::StrCat("no answer from ", address_,
                                                  " within the timeout of ",
                                                  absl::FormatDuration(deadline.timeout)));
}

bool Connection::WaitToRetry(const Attempt& last, int failures, absl::Time since,
                             const Deadline& deadline) const {
  if (!last.may_retry) return false;
  const absl::Duration pause = last.pushback ? *last.pushback : BackOff(failures);
  if (absl::Now() + pause >= std::min(deadline.time, since + options_.retry_for)) return false;
  absl::SleepFor(pause);
  return true;
}

}  // namespace spectrad::client_internal
