spectrad_library(spectrad_rpc
  SOURCES exchange.cc message_bytes.cc request.cc response.cc scan.cc server.cc service.cc
    steps.cc tensor.cc transport.cc values.cc
  DEPS spectrad_batching spectrad_proto gRPC::grpc++_reflection)
