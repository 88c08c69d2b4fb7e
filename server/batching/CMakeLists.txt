spectrad_library(spectrad_batching
  SOURCES answers.cc batcher.cc device_set.cc running_batch.cc scheduler.cc
  DEPS spectrad_backend spectrad_trace absl::btree absl::int128 absl::node_hash_map)
