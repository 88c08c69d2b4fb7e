spectrad_library(spectrad_port SOURCES port.cc DEPS absl::status_macros absl::statusor absl::strings)
spectrad_library(spectrad_standby SOURCES standby.cc DEPS spectrad_threads)

spectrad_library(spectrad_transport
  SOURCES acceptor.cc endpoint.cc engine.cc transport.cc
  DEPS spectrad_machine spectrad_port spectrad_standby gRPC::grpc++)
