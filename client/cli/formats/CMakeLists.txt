find_package(FastFloat CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

spectrad_library(spectrad_formats
  SOURCES audio.cc draft.cc input.cc npy.cc packed.cc printable.cc recording.cc sigmf.cc tar.cc
    text/cell.cc text/columns.cc text/dialect.cc text/records.cc text/setting.cc text/text.cc
    text/time_column.cc wav.cc
  DEPS spectrad_client FastFloat::fast_float nlohmann_json::nlohmann_json
    OpenSSL::Crypto PkgConfig::sndfile)
