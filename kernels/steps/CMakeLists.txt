file(GLOB sources CONFIGURE_DEPENDS *.cc)
spectrad_library(spectrad_steps
  SOURCES ${sources}
  DEPS spectrad_graph spectrad_proto absl::status_macros absl::statusor)
