find_package(OpenSSL REQUIRED)

spectrad_library(spectrad_client
  SOURCES client.cc tensor.cc
  DEPS spectrad_proto spectrad_tensor absl::status absl::status_macros absl::statusor absl::strings
    absl::time OpenSSL::Crypto)
add_library(spectrad::client ALIAS spectrad_client)
