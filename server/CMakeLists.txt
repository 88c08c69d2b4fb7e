spectrad_library(spectrad_machine SOURCES machine.cc DEPS spectrad_tensor spectrad_threads)
spectrad_library(spectrad_flag_text SOURCES flag_text.cc DEPS absl::strings)
spectrad_library(spectrad_port SOURCES port.cc DEPS absl::status_macros absl::statusor absl::strings)

add_subdirectory(batching)
add_subdirectory(codec)
add_subdirectory(metrics)
add_subdirectory(security)
add_subdirectory(core)
add_subdirectory(grpc)
add_subdirectory(local)

find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
spectrad_library(spectrad_serve
  SOURCES devices.cc flags.cc log.cc readings.cc serve.cc stop.cc
  DEPS spectrad_flag_text spectrad_machine spectrad_grpc spectrad_local
    $<TARGET_NAME_IF_EXISTS:spectrad_cpu> $<TARGET_NAME_IF_EXISTS:spectrad_cuda> absl::log_initialize)
target_include_directories(spectrad_serve SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_compile_definitions(spectrad_serve PRIVATE SPECTRAD_VERSION="${PROJECT_VERSION}")
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

spectrad_program(spectrad SOURCES main.cc DEPS spectrad_serve)
