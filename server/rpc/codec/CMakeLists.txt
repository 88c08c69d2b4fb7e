spectrad_library(spectrad_codec
  SOURCES message_bytes.cc request.cc response.cc scan.cc steps.cc tensor.cc values.cc
  DEPS spectrad_program spectrad_proto)
