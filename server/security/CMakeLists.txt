find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_security
  SOURCES tls.cc tokens.cc
  DEPS absl::time gRPC::grpc++ OpenSSL::SSL)
