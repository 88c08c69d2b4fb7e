#include "server/security/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <ctime>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "server/security/watched_file.h"

namespace spectrad {
namespace {

using Provider = grpc::experimental::InMemoryCertificateProvider;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// What a group of files holds, in their order.
using Pems = absl::StatusOr<std::vector<std::string>>;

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

absl::Time TimeOf(const ASN1_TIME* time) {
  std::tm parts = {};
  if (ASN1_TIME_to_tm(time, &parts) != 1) return absl::InfinitePast();
  return absl::FromTM(parts, absl::UTCTimeZone());
}

// Compares certificates with the time at which it was made.
class DateCheck {
 public:
  // Empty if the certificate is valid, and else as in "expired on DATE".
  std::string FaultOf(const X509& certificate) {
    const absl::Time start = TimeOf(X509_get0_notBefore(&certificate));
    const absl::Time end = TimeOf(X509_get0_notAfter(&certificate));
    if (now_ >= end) return "expired on " + Format(end);
    holds_until_ = std::min(holds_until_, now_ < start ? start : end);
    return now_ < start ? "is not valid until " + Format(start) : "";
  }

  // When the first of its answers will change.
  absl::Time holds_until() const { return holds_until_; }

 private:
  static std::string Format(absl::Time time) {
    return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", time, absl::UTCTimeZone());
  }

  absl::Time now_ = absl::Now();
  absl::Time holds_until_ = absl::InfiniteFuture();
};

// gRPC would take unfit files, and then fail every handshake; so does its own file watcher. These
// two check them first.

absl::Status UseIdentity(const TlsFiles& files, const std::string& cert_pem,
                         const std::string& key_pem, DateCheck& dates, Provider& provider) {
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const Owned<BIO> key_input = InputOf(key_pem);
  if (context == nullptr || key_input == nullptr) return absl::InternalError("OpenSSL failed");
  const std::vector<Owned<X509>> chain = CertificatesIn(cert_pem);
  if (chain.empty()) return Unfit("--tls_cert", files.cert, "must hold whole PEM certificates");
  for (int i = 0; i < chain.size(); ++i) {
    if ((i == 0 ? SSL_CTX_use_certificate(context.get(), chain[i].get())
                : SSL_CTX_add1_chain_cert(context.get(), chain[i].get())) != 1) {
      return Unfit("--tls_cert", files.cert, "holds a certificate with a weak key or signature");
    }
    if (const std::string fault = dates.FaultOf(*chain[i]); !fault.empty()) {
      return Unfit(
          "--tls_cert", files.cert,
          absl::StrCat("holds a certificate", i == 0 ? "" : absl::StrCat(" (number ", i + 1, ")"),
                       " that ", fault));
    }
  }
  const Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(key_input.get(), nullptr, NoPassword, nullptr),
                            EVP_PKEY_free);
  if (key == nullptr || X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return Unfit("--tls_key", files.key, "must hold the unencrypted PEM private key of --tls_cert");
  }
  return provider.UpdateIdentityKeyCertPair(
      std::vector<grpc::experimental::IdentityKeyOrSignerCertPair>{{key_pem, cert_pem}});
}

absl::Status UseClientCa(const TlsFiles& files, const std::string& pem, DateCheck& dates,
                         Provider& provider) {
  const std::vector<Owned<X509>> authorities = CertificatesIn(pem);
  if (authorities.empty()) {
    return Unfit("--tls_client_ca", files.client_ca, "must hold whole PEM certificates");
  }
  // A bundle often holds an old or a future authority beside the present one.
  std::string fault;
  for (const Owned<X509>& authority : authorities) {
    fault = dates.FaultOf(*authority);
    if (fault.empty()) return provider.UpdateRoot(pem);
  }
  return Unfit("--tls_client_ca", files.client_ca,
               "holds no certificate that is valid now: the last " + fault);
}

// Files that are taken up together: again when they change, or a certificate's date is reached.
class WatchedPems {
 public:
  struct File {
    const char* flag;
    std::string path;
  };
  using Use = std::function<absl::Status(const std::vector<std::string>& pems, DateCheck& dates)>;

  WatchedPems(std::vector<File> files, Use use)
      : files_(std::move(files)), use_(std::move(use)), settling_(Read()) {}

  absl::Status Load() {
    dates_ = {};
    const Pems& pems = settling_.settled();
    absl::Status used = pems.ok() ? use_(*pems, dates_) : pems.status();
    ERR_clear_error();
    return used;
  }

  absl::Status Reload() {
    if (!settling_.HasChangedTo(Read()) && absl::Now() < dates_.holds_until()) {
      return absl::OkStatus();
    }
    const absl::Status used = Load();
    return {used.code(), absl::StrCat(used.message(), "; what was last fit stays in use")};
  }

 private:
  Pems Read() const {
    std::vector<std::string> pems;
    for (const auto& [flag, path] : files_) {
      ABSL_ASSIGN_OR_RETURN(std::string pem, ReadWatchedFile(flag, path));
      if (absl::StrContains(pem, '\0')) return Unfit(flag, path, "must be text");
      pems.push_back(std::move(pem));
    }
    return pems;
  }

  std::vector<File> files_;
  Use use_;
  Settling<Pems> settling_;
  DateCheck dates_;
};

}  // namespace

std::chrono::system_clock::time_point ExpiryOf(const std::string& pem) {
  const std::vector<Owned<X509>> chain = CertificatesIn(pem);
  ERR_clear_error();
  return absl::ToChronoTime(chain.empty() ? absl::InfiniteFuture()
                                          : TimeOf(X509_get0_notAfter(chain[0].get())));
}

absl::StatusOr<Credentials> CredentialsFor(const TlsFiles& files,
                                           const std::function<void()>& on_client_ca) {
  namespace tls = grpc::experimental;
  using Files = std::vector<WatchedPems::File>;
  if (files.cert.empty()) {
    return Credentials{grpc::InsecureServerCredentials(),
                       [] { return std::vector<absl::Status>(); }};
  }
  const auto provider = std::make_shared<Provider>();
  std::vector<WatchedPems> watched;
  watched.emplace_back(Files{{"--tls_cert", files.cert}, {"--tls_key", files.key}},
                       [=](const std::vector<std::string>& pems, DateCheck& dates) {
                         return UseIdentity(files, pems[0], pems[1], dates, *provider);
                       });
  if (!files.client_ca.empty()) {
    watched.emplace_back(Files{{"--tls_client_ca", files.client_ca}},
                         [=](const std::vector<std::string>& pems, DateCheck& dates) {
                           absl::Status used = UseClientCa(files, pems[0], dates, *provider);
                           on_client_ca();
                           return used;
                         });
  }
  for (WatchedPems& pems : watched) ABSL_RETURN_IF_ERROR(pems.Load());
  auto options = tls::TlsServerCredentialsOptions::Create(provider);
  if (!options.ok()) return options.status();
  if (!files.client_ca.empty()) {
    options->set_root_certificate_provider(provider);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  auto reload = [watched = std::move(watched)]() mutable {
    std::vector<absl::Status> reloads;
    reloads.reserve(watched.size());
    for (WatchedPems& pems : watched) reloads.push_back(pems.Reload());
    return reloads;
  };
  return Credentials{tls::TlsServerCredentials(*options), std::move(reload)};
}

}  // namespace spectrad
