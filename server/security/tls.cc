#include "server/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "server/security/watched_file.h"

namespace spectrad {
namespace {

using Provider = grpc::experimental::InMemoryCertificateProvider;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// What the files hold.
struct Pems {
  std::string cert;
  std::string key;
  std::string client_ca;

  bool operator==(const Pems&) const = default;
};

absl::StatusOr<Pems> Read(const TlsFiles& files) {
  Pems pems;
  ABSL_ASSIGN_OR_RETURN(pems.cert, ReadWatchedFile("--tls_cert", files.cert));
  ABSL_ASSIGN_OR_RETURN(pems.key, ReadWatchedFile("--tls_key", files.key));
  if (!files.client_ca.empty()) {
    ABSL_ASSIGN_OR_RETURN(pems.client_ca, ReadWatchedFile("--tls_client_ca", files.client_ca));
  }
  return pems;
}

Owned<BIO> InputOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), text.size()), BIO_free_all};
}

int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// None, if one is damaged.
std::vector<Owned<X509>> CertificatesIn(const std::string& text) {
  const Owned<BIO> input = InputOf(text);
  if (input == nullptr) return {};
  std::vector<Owned<X509>> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(input.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return {};
  return certificates;
}

absl::Status Check(const TlsFiles& files, const Pems& pems) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const Owned<BIO> key_input = InputOf(pems.key);
  if (context == nullptr || key_input == nullptr) return absl::InternalError("OpenSSL failed");
  const std::vector<Owned<X509>> chain = CertificatesIn(pems.cert);
  if (chain.empty()) return Unfit("--tls_cert", files.cert, "must hold whole PEM certificates");
  for (int i = 0; i < chain.size(); ++i) {
    if ((i == 0 ? SSL_CTX_use_certificate(context.get(), chain[i].get())
                : SSL_CTX_add1_chain_cert(context.get(), chain[i].get())) != 1) {
      return Unfit("--tls_cert", files.cert, "holds a certificate with a weak key or signature");
    }
  }
  const Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(key_input.get(), nullptr, NoPassword, nullptr),
                            EVP_PKEY_free);
  if (key == nullptr || X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return Unfit("--tls_key", files.key, "must hold the unencrypted PEM private key of --tls_cert");
  }
  if (!files.client_ca.empty() && CertificatesIn(pems.client_ca).empty()) {
    return Unfit("--tls_client_ca", files.client_ca, "must hold whole PEM certificates");
  }
  return absl::OkStatus();
}

// gRPC would take unfit files, and then fail every handshake; so does its own file watcher.
absl::Status Use(const TlsFiles& files, const absl::StatusOr<Pems>& pems, Provider& provider) {
  if (!pems.ok()) return pems.status();
  const absl::Status fit = Check(files, *pems);
  ERR_clear_error();
  ABSL_RETURN_IF_ERROR(fit);
  if (!files.client_ca.empty()) {
    ABSL_RETURN_IF_ERROR(provider.UpdateRoot(pems->client_ca));
  }
  return provider.UpdateIdentityKeyCertPair(
      std::vector<grpc::experimental::IdentityKeyOrSignerCertPair>{{pems->key, pems->cert}});
}

}  // namespace

absl::StatusOr<Credentials> CredentialsFor(const TlsFiles& files) {
  namespace tls = grpc::experimental;
  if (files.cert.empty()) return Credentials{grpc::InsecureServerCredentials(), absl::OkStatus};
  const auto provider = std::make_shared<Provider>();
  const absl::StatusOr<Pems> pems = Read(files);
  ABSL_RETURN_IF_ERROR(Use(files, pems, *provider));
  auto options = tls::TlsServerCredentialsOptions::Create(provider);
  if (!options.ok()) return options.status();
  if (!files.client_ca.empty()) {
    options->set_root_certificate_provider(provider);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  auto reload = [files, provider, settling = Settling(pems)]() mutable {
    const absl::StatusOr<Pems> read = Read(files);
    const absl::Status used =
        settling.HasChangedTo(read) ? Use(files, read, *provider) : absl::OkStatus();
    return absl::Status(used.code(),
                        absl::StrCat(used.message(), "; the old TLS files stay in use"));
  };
  return Credentials{tls::TlsServerCredentials(*options), std::move(reload)};
}

}  // namespace spectrad
