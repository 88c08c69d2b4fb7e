find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_client
  SOURCES address.cc call_threads.cc channel.cc client.cc compute_rpc.cc connection.cc cut.cc
    pieces.cc stream_call.cc stream_queue.cc tensor.cc tls.cc
  DEPS spectrad_grpc_proto spectrad_tensor absl::status absl::status_macros absl::statusor
    absl::strings absl::time OpenSSL::Crypto)
add_library(spectrad::client ALIAS spectrad_client)
