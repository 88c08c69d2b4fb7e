spectrad_library(spectrad_threads
  SOURCES worker_pool.cc
  DEPS absl::any_invocable absl::core_headers absl::function_ref Threads::Threads)
