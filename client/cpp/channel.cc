#include "client/cpp/channel.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"

namespace spectrad::client_internal {
namespace {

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

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& address,
                                                           const std::optional<Client::Tls>& tls) {
  ABSL_RETURN_IF_ERROR(CheckAddress(address));
  ABSL_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(tls));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // By default, channels with equal arguments share one TCP connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Calls fail between attempts to reconnect, and by default those grow two minutes apart.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long a silent host is waited for: by default 20 seconds.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  // gRPC follows http_proxy even to this machine, which a proxy would take to mean its own.
  if (address.starts_with("127.") || address.starts_with("localhost:") ||
      address.starts_with("[::1]:")) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return grpc::CreateCustomChannel(address, credentials, arguments);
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
