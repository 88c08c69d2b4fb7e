find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_security
  SOURCES tls.cc tokens.cc
  DEPS gRPC::grpc++ OpenSSL::SSL)
