find_package(CLI11 CONFIG REQUIRED)

add_subdirectory(formats)

spectrad_program(spectra
  SOURCES commands.cc delivery.cc main.cc table.cc
  DEPS spectrad_client spectrad_formats absl::log_globals absl::str_format CLI11::CLI11)
