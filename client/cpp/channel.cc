#include "client/cpp/channel.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <fstream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "grpcpp/create_channel.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kRenewalPeriod = absl::Seconds(10);

struct AddressParts {
  std::string_view name_server;
  // Empty for a Unix socket.
  std::string_view host;
};

absl::StatusOr<AddressParts> ParseAddress(std::string_view address) {
  AddressParts parts;
  if (address.starts_with("unix:")) return parts;
  std::string_view rest = address;
  if (absl::ConsumePrefix(&rest, "dns://")) {
    parts.name_server = rest.substr(0, rest.find('/'));
    rest.remove_prefix(parts.name_server.size());
    absl::ConsumePrefix(&rest, "/");
  }
  const std::size_t colon = rest.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string_view::npos || absl::StrContains(rest, '/') ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the server's address is '", address, "', but must be HOST:PORT, as in 127.0.0.1:50051"));
  }
  parts.host = rest.substr(0, colon);
  return parts;
}

bool IsOneMachine(std::string_view host) {
  in_addr ipv4 = {};
  return host.empty() || host == "localhost" || host.starts_with('[') ||
         inet_pton(AF_INET, std::string(host).c_str(), &ipv4) == 1;
}

// Whether the traffic is sure to stay on this machine. What another name stands for can change.
bool IsLocal(const AddressParts& address) {
  const std::string_view host = address.host;
  if (host.empty()) return true;
  if (absl::EqualsIgnoreCase(host, "localhost")) return address.name_server.empty();
  if (in_addr ipv4 = {}; inet_pton(AF_INET, std::string(host).c_str(), &ipv4) == 1) {
    return ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  in6_addr ipv6 = {};
  return host.starts_with('[') && host.ends_with(']') &&
         inet_pton(AF_INET6, std::string(host.substr(1, host.size() - 2)).c_str(), &ipv6) == 1 &&
         (IN6_IS_ADDR_LOOPBACK(&ipv6) ||
          (IN6_IS_ADDR_V4MAPPED(&ipv6) && ipv6.s6_addr[12] == IN_LOOPBACKNET));
}

grpc::ChannelArguments ArgumentsFor(const AddressParts& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // No connection is shared with another channel. The server shares itself out by connection, and
  // gRPC can crash when two channels start to watch the health of the same one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Calls fail between attempts to reconnect, and by default those grow two minutes apart.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long a silent host is waited for: by default 20 seconds.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // Responses are always read at once, so they need no flow control. With it, a stream deadlocks
  // in HAProxy, where the window's updates wait behind requests that the server has no room for.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 30);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20);
  // gRPC follows http_proxy even to this machine, which a proxy would take to mean its own. Nor
  // would a proxy ask the given name server.
  if (IsLocal(address) || !address.name_server.empty()) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  if (IsOneMachine(address.host)) return arguments;
  arguments.SetServiceConfigJSON(R"({"loadBalancingConfig": [{"round_robin": {}}],
                                     "healthCheckConfig": {"serviceName": ""}})");
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A machine that vanishes closes no connection, and would go on getting its share of the calls.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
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
  // gRPC's threads outlive the last client, and would meet OpenSSL's clean-up at exit.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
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

}  // namespace

absl::StatusOr<std::unique_ptr<Channels>> Channels::Create(const std::string& address,
                                                           const Client::Options& options) {
  ABSL_ASSIGN_OR_RETURN(const AddressParts parts, ParseAddress(address));
  if (!options.token.empty() && !options.tls && !options.insecure_token && !IsLocal(parts)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token would travel unencrypted to ", address,
                     ": turn on tls, or insecure_token if the network can be trusted"));
  }
  ABSL_ASSIGN_OR_RETURN(auto credentials, CredentialsFor(options.tls));
  return std::unique_ptr<Channels>(new Channels(address, std::move(credentials),
                                                ArgumentsFor(parts), !IsOneMachine(parts.host)));
}

Channels::Channels(std::string target, std::shared_ptr<grpc::ChannelCredentials> credentials,
                   const grpc::ChannelArguments& arguments, bool balances)
    : target_(std::move(target)),
      credentials_(std::move(credentials)),
      arguments_(arguments),
      current_(Open(/*checks_health=*/balances)),
      renewal_(balances ? absl::Now() + kRenewalPeriod : absl::InfiniteFuture()) {}

std::shared_ptr<grpc::Channel> Channels::Get() {
  const absl::Time now = absl::Now();
  const std::lock_guard lock(mutex_);
  if (successor_ != nullptr &&
      successor_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
    current_ = std::exchange(successor_, nullptr);
  }
  if (now >= renewal_) {
    renewal_ = now + kRenewalPeriod;
    successor_ = Open(/*checks_health=*/true);
    successor_->GetState(/*try_to_connect=*/true);
  }
  return current_;
}

void Channels::IgnoreHealth(const grpc::Channel& failed) {
  const std::lock_guard lock(mutex_);
  if (current_.get() == &failed) current_ = Open(/*checks_health=*/false);
}

std::shared_ptr<grpc::Channel> Channels::Open(bool checks_health) const {
  grpc::ChannelArguments arguments = arguments_;
  arguments.SetInt(GRPC_ARG_INHIBIT_HEALTH_CHECKING, checks_health ? 0 : 1);
  return grpc::CreateCustomChannel(target_, credentials_, arguments);
}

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

}  // namespace spectrad::client_internal
