#include "client/cpp/grpc/grpc_transport.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/grpc/read_response.h"
#include "client/cpp/grpc/stream_call.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/proto_utils.h"

namespace spectrad::client_internal {
namespace {

constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";
constexpr char kDescribe[] = "/spectrad.v1.SpectralService/Describe";

// After this many hits in a row, all the servers that take turns are likely to have the tensors.
constexpr int kHitsToTrust = 16;

const char* MethodOf(Rpc rpc) {
  if (rpc == Rpc::kFft) return "/spectrad.v1.SpectralService/Fft";
  if (rpc == Rpc::kTopK) return "/spectrad.v1.SpectralService/TopK";
  return "/spectrad.v1.SpectralService/Compute";
}

// gRPC reads responses into small blocks from malloc. glibc would give those back to the system
// after each piece, and page faults would take a quarter of a large call's time. But it keeps free
// memory up to twice the largest block freed so far, unless the program has set its own limits.
void LetMallocKeepFreedMemory() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Its pages are never touched. Without `volatile`, the compiler drops both calls.
    void* volatile const block = std::malloc(16 << 20);
    std::free(block);
  });
}

struct UnaryCall {
  // False if `time` comes first.
  bool AwaitEnd(absl::Time time) {
    void* tag = nullptr;
    bool ok = false;
    grpc::CompletionQueue::NextStatus next = grpc::CompletionQueue::GOT_EVENT;
    while (next == grpc::CompletionQueue::GOT_EVENT) {
      next = queue.AsyncNext(&tag, &ok, absl::ToChronoTime(time));
      if (next == grpc::CompletionQueue::GOT_EVENT) time = absl::InfiniteFuture();
    }
    return next == grpc::CompletionQueue::SHUTDOWN;
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::ByteBuffer response;
  grpc::Status status;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
};

// While a write to its connection is blocked, as by a frozen server, gRPC does not end a call even
// at its deadline. This leaves such a call to a thread, and returns false. Each still holds its
// request, so beyond a few the caller waits after all.
bool AwaitOrLeave(const std::shared_ptr<UnaryCall>& call, const Deadline& deadline) {
  constexpr absl::Duration kGrace = absl::Milliseconds(50);
  constexpr int kMostLeft = 64;
  static std::atomic<int> left = 0;
  if (call->AwaitEnd(deadline.time + kGrace)) return true;
  if (left >= kMostLeft) return call->AwaitEnd(absl::InfiniteFuture());
  ++left;
  std::thread([call] {
    call->AwaitEnd(absl::InfiniteFuture());
    --left;
  }).detach();
  return false;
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

GrpcTransport::GrpcTransport(const Address& address, Client::Options options,
                             std::shared_ptr<grpc::ChannelCredentials> credentials,
                             MemoryCache& memory, CallThreads& threads)
    : address_(address.text),
      options_(std::move(options)),
      memory_(memory),
      threads_(threads),
      pool_(address, std::move(credentials)) {}

Attempt GrpcTransport::Describe(const Deadline& deadline, v1::DescribeResponse& response) {
  Attempt attempt = Call(kDescribe, {}, deadline, response);
  if (attempt.ok()) last_limit_ = response.max_message_bytes();
  return attempt;
}

Attempt GrpcTransport::Explain(const Request& request, const Deadline& deadline,
                               v1::ExplainResponse& response) {
  return Call("/spectrad.v1.SpectralService/Explain", WithoutPayloads(request), deadline, response);
}

Attempt GrpcTransport::ShareMemory(const std::string& address, const Deadline& deadline,
                                   v1::ShareMemoryResponse& response) {
  v1::ShareMemoryRequest request;
  request.set_address(address);
  return Call("/spectrad.v1.SpectralService/ShareMemory", {request.SerializeAsString()}, deadline,
              response);
}

absl::Status GrpcTransport::Health(const Deadline& deadline) {
  // An empty message is a HealthCheckRequest for the whole server, and this has the bytes of its
  // response. Generating the real messages would clash with any program that links its own copy.
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;
  ABSL_RETURN_IF_ERROR(Call(kHealthCheck, {}, deadline, response).status);
  if (response.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the server at ", address_, " is not serving"));
}

Attempt GrpcTransport::Send(const Request& request, bool is_piece, Outputs offered,
                            const Deadline& deadline, Results& results) {
  if (const std::int64_t bytes = request.bytes(); bytes > kMaxRequestBytes) {
    return {absl::ResourceExhaustedError(absl::StrCat(
        "the request has ", bytes, " bytes, but a message can hold ", kMaxRequestBytes))};
  }
  if (is_piece) LetMallocKeepFreedMemory();
  const auto send = [&](Channels& channels) {
    Attempt attempt = SendOn(channels, request, offered, deadline, results);
    FindHiddenRefusal(attempt, request, deadline);
    return attempt;
  };
  return is_piece ? pool_.Use(deadline, send) : send(pool_.first());
}

Attempt GrpcTransport::SendOn(Channels& channels, const Request& request, Outputs offered,
                              const Deadline& deadline, Results& results) {
  if (std::ranges::any_of(request.payloads, &Payload::kept) && kept_hits_ < kHitsToTrust) {
    return SendWithUploads(channels, request, deadline, results);
  }
  const auto where = [](const Payload& payload) { return InMessageUnlessKept(payload, {}); };
  grpc::ByteBuffer response;
  Attempt attempt = Call(channels, MethodOf(request.rpc), Encode(request, /*wrapped=*/false, where),
                         deadline, response, request.piece);
  if (ReasonOf(attempt.status) == v1::Refusal::REASON_NOT_KEPT) {
    kept_hits_ = 0;
    return SendWithUploads(channels, request, deadline, results);
  }
  return attempt.ok() ? Store(ReadResponse(request, response, offered), results) : attempt;
}

// Behind a name or a proxy, a second call would go to the next server and not to the one that lacks
// the tensor. A stream stays with one.
Attempt GrpcTransport::SendWithUploads(Channels& channels, const Request& request,
                                       const Deadline& deadline, Results& results) {
  const StreamCall::Owner stream = StreamCall::Open(*this, channels);
  const auto shared = std::make_shared<const Request>(request);
  const auto send = [&](Digests missing) -> Attempt {
    if (!missing.empty()) kept_hits_ = 0;
    if (deadline.HasPassed()) return {TimedOut(address_, deadline)};
    stream->Send(shared, missing);
    if (std::optional<Attempt> answer = stream->Receive(request, deadline, results)) return *answer;
    const std::optional<Attempt> end = stream->end();
    if (!end) return {TimedOut(address_, deadline)};
    if (!end->ok()) return *end;
    return {absl::UnavailableError(absl::StrCat("the call to ", address_, " got no answer")), true};
  };
  Attempt attempt = uploads_.Send(send, address_, deadline);
  if (attempt.ok()) ++kept_hits_;
  return attempt;
}

Attempt GrpcTransport::Call(const std::string& method, const Encoded& request,
                            const Deadline& deadline, google::protobuf::MessageLite& response) {
  grpc::ByteBuffer bytes;
  Attempt attempt = Call(pool_.first(), method, request, deadline, bytes);
  if (!attempt.ok()) return attempt;
  if (grpc::ProtoBufferReader reader(&bytes); response.ParseFromZeroCopyStream(&reader)) return {};
  return {Malformed("message", "it cannot be parsed")};
}

Attempt GrpcTransport::Call(Channels& channels, const std::string& method, const Encoded& request,
                            const Deadline& deadline, grpc::ByteBuffer& response,
                            frames::Piece piece) {
  if (deadline.HasPassed()) return {TimedOut(address_, deadline)};
  const absl::StatusOr<grpc::ByteBuffer> bytes = ToBuffer(request);
  if (!bytes.ok()) return {bytes.status()};
  const std::shared_ptr<grpc::Channel> channel = channels.Get();
  const auto call = std::make_shared<UnaryCall>();
  grpc::ClientContext& context = call->context;
  context.set_deadline(absl::ToChronoTime(deadline.time));
  if (method != kHealthCheck) Authorize(context);
  if (piece != frames::Piece::kNone) {
    context.AddMetadata(frames::kPieceMetadata, absl::StrCat(static_cast<int>(piece)));
  }
  call->reader =
      grpc::GenericStub(channel).PrepareUnaryCall(&context, method, *bytes, &call->queue);
  call->reader->StartCall();
  call->reader->Finish(&call->response, &call->status, call.get());
  call->queue.Shutdown();
  if (!AwaitOrLeave(call, deadline)) return {TimedOut(address_, deadline)};
  const grpc::Status& status = call->status;
  response.Swap(&call->response);
  if (status.error_code() == grpc::DEADLINE_EXCEEDED) return {TimedOut(address_, deadline)};
  if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
    return {absl::UnimplementedError(
        absl::StrCat("the server at ", address_, " does not offer ", method))};
  }
  if (status.ok() && !response.Valid()) return {Malformed("message", "there is none")};
  return Classify(status, context, channels, *channel);
}

absl::StatusOr<grpc::ByteBuffer> GrpcTransport::ToBuffer(const Encoded& message) {
  // gRPC may hold a slice for longer than its call, so it cannot borrow the caller's bytes.
  ABSL_ASSIGN_OR_RETURN(Memory copy, memory_.Allocate(message.size()));
  std::ranges::copy(std::as_bytes(std::span(message.head)), copy.bytes.data());
  threads_.Copy(message.tail, copy.bytes.data() + message.head.size());
  const auto release = [](void* memory) { delete static_cast<Memory*>(memory); };
  const grpc::Slice slice(copy.bytes.data(), copy.bytes.size(), release, new Memory(copy));
  return grpc::ByteBuffer(&slice, 1);
}

void GrpcTransport::FindHiddenRefusal(Attempt& attempt, const Request& request,
                                      const Deadline& deadline) {
  if (!attempt.cut_off) return;
  v1::DescribeResponse server;
  const absl::Status status = Call(kDescribe, {}, deadline, server).status;
  if (absl::IsUnauthenticated(status)) {
    attempt = {status};
  } else if (status.ok() && request.bytes() > server.max_message_bytes()) {
    attempt = {OverMessageLimit(request.bytes(), server.max_message_bytes())};
  }
}

void GrpcTransport::Authorize(grpc::ClientContext& context) const {
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

Attempt GrpcTransport::Classify(const grpc::Status& status, const grpc::ClientContext& context,
                                Channels& channels, grpc::Channel& channel) {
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
    channels.IgnoreHealth(channel);
    return {absl::UnavailableError(absl::StrCat("the server at ", address_, " is not serving")),
            /*may_retry=*/true};
  }
  // A server that is full says UNAVAILABLE too, but over a connection that works.
  if (unavailable && channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return {.status = absl::UnavailableError(absl::StrCat(
                ConnectionFailure(address_, options_.tls, message), " (", message, ")")),
            .may_retry = has_reached_server_,
            .unreachable = true};
  }
  NoteAnswer();
  Attempt attempt = {StatusFromServer(status.error_code(), message, status.error_details()),
                     unavailable};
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

}  // namespace spectrad::client_internal
