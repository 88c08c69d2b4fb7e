spectrad_library(spectrad_batching
  SOURCES admission.cc batcher.cc ledger.cc running_batch.cc scheduler.cc
  DEPS spectrad_program spectrad_threads spectrad_trace absl::btree absl::int128 absl::node_hash_map)
