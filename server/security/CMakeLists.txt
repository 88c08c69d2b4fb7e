find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_tokens
  SOURCES tokens.cc
  DEPS absl::status_macros absl::statusor OpenSSL::Crypto)
spectrad_library(spectrad_tls SOURCES tls.cc DEPS absl::time gRPC::grpc++ OpenSSL::SSL)
