spectrad_library(spectrad_backend
  SOURCES kept_operands.cc plan_cache.cc result_pool.cc
  DEPS spectrad_graph spectrad_threads absl::btree absl::status_macros absl::statusor)
