spectrad_library(spectrad_local
  SOURCES buffers.cc frame_reader.cc link.cc local_server.cc local_session.cc outbox.cc
  DEPS spectrad_core spectrad_machine spectrad_port)
