find_package(CLI11 CONFIG REQUIRED)

add_subdirectory(formats)
add_subdirectory(output)

spectrad_program(spectra
  SOURCES commands.cc estimate.cc job.cc main.cc
  DEPS spectrad_client spectrad_formats spectrad_output absl::log_globals absl::str_format
    CLI11::CLI11)
