spectrad_executable(spectrad_echo_server
  SOURCES echo_server.cc
  DEPS spectrad_proto spectrad_transport)

spectrad_executable(spectrad_load_generator
  SOURCES load/connection.cc load/main.cc load/probe.cc load/recorded_probe.cc load/tally.cc
    load/tone_probe.cc
  DEPS absl::flags absl::flags_parse absl::status_macros absl::statusor absl::str_format spectrad_grpc_proto)

spectrad_executable(spectrad_batcher_load
  SOURCES batching/main.cc
  DEPS absl::flags absl::flags_parse absl::str_format spectrad_serve)

if(SPECTRAD_CUDA)
  spectrad_executable(bench_bare_socket SOURCES bare_socket.cc DEPS absl::check spectrad_cuda)
endif()

add_library(spectrad_resident MODULE)
spectrad_set_up_target(spectrad_resident
  SOURCES on_device/resident_program.cc $<$<BOOL:${SPECTRAD_CUDA}>:on_device/read_once.cu>
    $<$<BOOL:${SPECTRAD_CPU}>:on_device/cpu_transform.cc>
  DEPS spectrad_steps $<TARGET_NAME_IF_EXISTS:spectrad_cpu> $<TARGET_NAME_IF_EXISTS:spectrad_cuda>)
set_target_properties(spectrad_resident PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
