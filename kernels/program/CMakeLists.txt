spectrad_library(spectrad_program
  SOURCES axes.cc builder.cc compile.cc fft_step.cc plan_cache.cc primitives.cc program.cc
    top_k_step.cc
  DEPS spectrad_tensor absl::flat_hash_map absl::hash absl::status_macros)
