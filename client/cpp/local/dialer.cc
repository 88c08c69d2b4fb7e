#include "client/cpp/local/dialer.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kFirstDialPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestDialPause = absl::Minutes(1);
// The longest that a call waits for the socket before it goes over gRPC.
constexpr absl::Duration kDialPatience = absl::Seconds(2);
// As long as gRPC waits for a silent host.
constexpr absl::Duration kHelloPatience = absl::Seconds(5);

}  // namespace

Dialer::Dialer(const Address& address, const Client::Options& options, GrpcTransport* grpc,
               CallThreads& threads)
    : address_(address), enabled_(options.shared_memory), grpc_(grpc), threads_(threads) {
  if (grpc != nullptr) {
    own_address_.emplace(address);
    return;
  }
  endpoint_.path = address.local_path;
  endpoint_.hello.set_token(options.token);
}

Dialer::Dialer(const Dialer& parent, LocalEndpoint endpoint, CallThreads& threads)
    : address_(parent.address_),
      enabled_(true),
      grpc_(nullptr),
      threads_(threads),
      endpoint_(std::move(endpoint)),
      has_reached_server_(parent.has_reached_server_.load()) {}

LocalEndpoint Dialer::endpoint() const {
  const Lock lock(fork_mutex);
  return endpoint_;
}

Attempt Dialer::Get(const Deadline& deadline, std::shared_ptr<LocalTransport>& session) {
  if (!enabled_) return {};
  std::shared_ptr<LocalTransport> ended;
  const Lock lock(mutex_);
  while (dialling_) {
    if (deadline.HasPassed()) return {TimedOut(address_.text, deadline)};
    dialled_.wait_until(mutex_, absl::ToChronoTime(deadline.time));
  }
  const std::string& own = own_address_ ? own_address_->Get() : address_.text;
  if (session_ != nullptr && (!session_->socket().usable() || own != session_address_))
    ended.swap(session_);
  session = session_;
  if (session != nullptr || own.empty() || absl::Now() < next_dial_) return {};
  if (deadline.HasPassed()) return {TimedOut(address_.text, deadline)};

  dialling_ = true;
  const std::string dialled = session_address_ = own;
  mutex_.unlock();
  Attempt attempt = grpc_ != nullptr ? DialByGrpc(dialled, deadline, session)
                                     : Greet(endpoint(), deadline, session);
  mutex_.lock();
  dialling_ = false;
  dialled_.notify_all();
  session_ = session;

  if (grpc_ == nullptr) {
    const bool granted = address_.local_path.empty();
    if (granted && (attempt.unreachable || absl::IsUnauthenticated(attempt.status))) {
      return {{attempt.status.code(),
               absl::StrCat("this forked child's way to ", address_.text,
                            " has ended, as it does when the server restarts or a credential ends; "
                            "only a local:PATH address outlasts that")}};
    }
    if (!attempt.unreachable) has_reached_server_ = true;
    if (attempt.unreachable) attempt.may_retry = has_reached_server_;
    return attempt;
  }
  if (session != nullptr || attempt.unreachable) {
    pause_ = absl::ZeroDuration();
    return attempt;
  }
  // A server that declines, or does not know the method, will do so again.
  pause_ = attempt.ok() || absl::IsUnimplemented(attempt.status)
               ? kLongestDialPause
               : std::clamp(2 * pause_, kFirstDialPause, kLongestDialPause);
  next_dial_ = absl::Now() + pause_;
  return {};
}

void Dialer::ForgetFailures() {
  const Lock lock(mutex_);
  pause_ = absl::ZeroDuration();
  next_dial_ = absl::InfinitePast();
}

absl::Status Dialer::Health(const Deadline& deadline) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<LocalSocket> socket,
                        LocalSocket::Connect(endpoint().path, address_.text));
  std::shared_ptr<LocalSocket::Call> call;
  const Attempt attempt = socket->Exchange({frames::Kind::kHealth}, deadline, call);
  socket->Close();
  if (!attempt.may_retry || attempt.cut_off) return attempt.status;
  return absl::UnavailableError(absl::StrCat("the server at ", address_.text, " is not serving"));
}

Attempt Dialer::DialByGrpc(const std::string& own_address, const Deadline& deadline,
                           std::shared_ptr<LocalTransport>& session) {
  // Whatever happens here, the call must have time left to go over gRPC.
  const Deadline soon = Deadline::After(std::min(kDialPatience, (deadline.time - absl::Now()) / 2));
  v1::ShareMemoryResponse grant;
  Attempt attempt = grpc_->ShareMemory(own_address, soon, grant);
  if (!attempt.ok() || grant.socket().empty() || grant.server_secret().empty()) return attempt;
  LocalEndpoint granted = {'\0' + grant.socket(), {}, grant.server_secret()};
  granted.hello.set_client_secret(grant.client_secret());
  const absl::Status status = Greet(granted, soon, session).status;
  const Lock lock(fork_mutex);
  if (status.ok()) endpoint_ = std::move(granted);
  return {status};
}

Attempt Dialer::Greet(const LocalEndpoint& endpoint, const Deadline& deadline,
                      std::shared_ptr<LocalTransport>& session) {
  const auto& [path, hello, secret] = endpoint;
  absl::StatusOr<std::shared_ptr<LocalSocket>> socket = LocalSocket::Connect(path, address_.text);
  if (!socket.ok()) return {.status = socket.status(), .unreachable = true};
  auto opened = std::make_shared<LocalTransport>(*std::move(socket), threads_);
  const Deadline soon = {std::min(deadline.time, absl::Now() + kHelloPatience), deadline.timeout};
  std::shared_ptr<LocalSocket::Call> call;
  Attempt attempt =
      opened->socket().Exchange({frames::Kind::kHello, {hello.SerializeAsString()}}, soon, call);
  if (attempt.cut_off || (absl::IsDeadlineExceeded(attempt.status) && !deadline.HasPassed())) {
    return {.status = absl::UnavailableError(absl::StrCat(
                "no spectrad server answers at ", address_.text,
                " (the hello got no answer; the path must be that of --local_socket)")),
            .unreachable = true};
  }
  if (!attempt.ok()) return attempt;
  if (call->body.size() != secret.size() ||
      CRYPTO_memcmp(call->body.data(), secret.data(), secret.size()) != 0) {
    return {Malformed("hello", "the socket is not the server's")};
  }
  session = std::move(opened);
  return {};
}

}  // namespace spectrad::client_internal
