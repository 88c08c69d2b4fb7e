add_subdirectory(batching)
add_subdirectory(rpc)

find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
spectrad_program(spectrad
  SOURCES devices.cc flags.cc machine.cc main.cc
  DEPS spectrad_rpc $<TARGET_NAME_IF_EXISTS:spectrad_cpu> $<TARGET_NAME_IF_EXISTS:spectrad_cuda>
    absl::log_initialize)
target_include_directories(spectrad SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)
