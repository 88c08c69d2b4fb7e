pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)

spectrad_library(spectrad_formats
  SOURCES file.cc npy.cc recording.cc wav.cc wav_header.cc
  DEPS spectrad_client absl::cleanup PkgConfig::sndfile)
