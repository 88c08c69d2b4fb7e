spectrad_library(spectrad_codec
  SOURCES message_bytes.cc refusal.cc request.cc response.cc scan.cc tensor.cc values.cc
  DEPS spectrad_backend spectrad_steps)
