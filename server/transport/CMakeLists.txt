spectrad_library(spectrad_standby SOURCES standby.cc DEPS spectrad_threads)

spectrad_library(spectrad_transport
  SOURCES endpoint.cc engine.cc transport.cc
  DEPS spectrad_machine spectrad_standby gRPC::grpc++)
