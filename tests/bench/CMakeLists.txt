spectrad_executable(spectrad_echo_server
  SOURCES echo_server.cc
  DEPS spectrad_rpc)

spectrad_executable(spectrad_load_generator
  SOURCES load_connection.cc load_generator.cc probe.cc
  DEPS absl::flags absl::flags_parse absl::statusor absl::str_format spectrad_proto)
