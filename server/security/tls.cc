#include "server/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace spectrad {
namespace {

constexpr int kReloadSeconds = 1;

// gRPC would start with unfit files, and fail each handshake.
absl::Status CheckFiles(const TlsFiles& files) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("OpenSSL does not start");
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  const auto unfit = [](std::string_view flag, std::string_view path, std::string_view what) {
    ERR_clear_error();
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " is '", path, "', but must be a readable PEM file with ", what));
  };
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert.c_str()) != 1) {
    return unfit("--tls_cert", files.cert, "a certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return unfit("--tls_key", files.key, "the unencrypted private key of --tls_cert");
  }
  if (!files.client_ca.empty() &&
      SSL_CTX_load_verify_locations(context.get(), files.client_ca.c_str(), nullptr) != 1) {
    return unfit("--tls_client_ca", files.client_ca, "a certificate");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const TlsFiles& files) {
  namespace tls = grpc::experimental;
  if (files.cert.empty()) return grpc::InsecureServerCredentials();
  ABSL_RETURN_IF_ERROR(CheckFiles(files));
  const auto provider = std::make_shared<tls::FileWatcherCertificateProvider>(
      files.key, files.cert, files.client_ca, kReloadSeconds);
  auto options = tls::TlsServerCredentialsOptions::Create(provider);
  if (!options.ok()) return options.status();
  if (!files.client_ca.empty()) {
    options->set_root_certificate_provider(provider);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(*options);
}

}  // namespace spectrad
