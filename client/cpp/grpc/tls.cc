#include "client/cpp/grpc/tls.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad::client_internal {
namespace {

absl::Status BadFile(std::string_view what, std::string_view path, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat(what, " '", path, "' ", why));
}

absl::StatusOr<std::string> ReadPem(std::string_view what, const std::string& path) {
  // This is many times the size of a system's whole list of authorities.
  constexpr std::size_t kMaxBytes = 4 << 20;
  std::string text(kMaxBytes, '\0');
  std::ifstream file(path);
  if (file.read(text.data(), text.size()))
    return BadFile(what, path, "is too large for a PEM file");
  if (!file.eof())
    return BadFile(what, path, absl::StrCat("cannot be read: ", std::strerror(errno)));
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

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(
    const std::optional<Client::Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert_file.empty() != tls->key_file.empty()) {
    return absl::InvalidArgumentError(tls->key_file.empty()
                                          ? "a client certificate is given without its key"
                                          : "a client key is given without its certificate");
  }
  // gRPC's threads outlive the last client, so OpenSSL must not clean up at exit.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  grpc::SslCredentialsOptions pem;
  if (!tls->ca_file.empty()) {
    constexpr std::string_view kCa = "the CA file";
    ABSL_ASSIGN_OR_RETURN(pem.pem_root_certs, ReadPem(kCa, tls->ca_file));
    if (ParsePem(pem.pem_root_certs, PEM_read_bio_X509_AUX, X509_free) == nullptr) {
      return BadFile(kCa, tls->ca_file, "holds no PEM certificate");
    }
  }
  if (!tls->cert_file.empty()) {
    constexpr std::string_view kCert = "the client certificate";
    constexpr std::string_view kKey = "the client key";
    ABSL_ASSIGN_OR_RETURN(pem.pem_cert_chain, ReadPem(kCert, tls->cert_file));
    ABSL_ASSIGN_OR_RETURN(pem.pem_private_key, ReadPem(kKey, tls->key_file));
    const auto cert = ParsePem(pem.pem_cert_chain, PEM_read_bio_X509_AUX, X509_free);
    const auto key = ParsePem(pem.pem_private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
    if (cert == nullptr) return BadFile(kCert, tls->cert_file, "holds no PEM certificate");
    if (key == nullptr) return BadFile(kKey, tls->key_file, "holds no unencrypted PEM key");
    if (X509_check_private_key(cert.get(), key.get()) != 1) {
      return BadFile(kKey, tls->key_file, absl::StrCat("is not the key of '", tls->cert_file, "'"));
    }
  }
  return grpc::SslCredentials(pem);
}

}  // namespace spectrad::client_internal
