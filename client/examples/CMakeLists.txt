spectrad_executable(spectrad_demo
  SOURCES demo/crowd.cc demo/main.cc demo/survey.cc demo/tones.cc
  DEPS spectrad::client spectrad_formats absl::str_format)

spectrad_executable(spectrad_strongest_bin
  SOURCES strongest_bin.cc
  DEPS spectrad::client)

spectrad_executable(spectrad_log_mel
  SOURCES log_mel.cc
  DEPS spectrad::client)
