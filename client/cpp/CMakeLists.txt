find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_client
  SOURCES address.cc attempt.cc call_threads.cc client.cc client_state.cc connection.cc cut.cc kept.cc memory.cc
    pieces.cc request.cc results.cc stream_queue.cc tensor.cc
    grpc/channel.cc grpc/channel_pool.cc grpc/grpc_transport.cc grpc/read_response.cc
    grpc/stream_call.cc grpc/tls.cc
    local/dialer.cc local/local_socket.cc local/local_transport.cc local/own_address.cc
    local/shared_buffers.cc
  DEPS spectrad_grpc_proto spectrad_tensor absl::status absl::status_macros absl::statusor
    absl::strings absl::time OpenSSL::Crypto)
add_library(spectrad::client ALIAS spectrad_client)
