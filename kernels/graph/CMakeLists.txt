spectrad_library(spectrad_graph
  SOURCES builder.cc edges.cc filters.cc fuse_transforms.cc indexing.cc map.cc merge_maps.cc
    passes.cc primitives.cc program.cc rows.cc view.cc
  DEPS spectrad_tensor absl::flat_hash_map absl::hash)
