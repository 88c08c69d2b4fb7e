find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_client
  SOURCES call_threads.cc channel.cc client.cc connection.cc pieces.cc row_axis.cc row_copy.cc
    stream_call.cc stream_window.cc tensor.cc trip.cc
  DEPS spectrad_proto spectrad_tensor absl::status absl::status_macros absl::statusor absl::strings
    absl::time OpenSSL::Crypto)
add_library(spectrad::client ALIAS spectrad_client)
