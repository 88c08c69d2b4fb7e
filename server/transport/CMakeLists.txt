spectrad_library(spectrad_transport
  SOURCES endpoint.cc engine.cc transport.cc
  DEPS spectrad_threads gRPC::grpc++)
