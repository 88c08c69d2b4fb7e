spectrad_library(spectrad_program
  SOURCES axes.cc builder.cc compile.cc plan_cache.cc primitives.cc program.cc result_pool.cc
    rows.cc view.cc convolve_step.cc fft_step.cc layout_steps.cc peaks_step.cc pointwise_steps.cc reduce_step.cc
    segment_steps.cc top_k_step.cc
  DEPS spectrad_tensor spectrad_threads absl::btree absl::flat_hash_map absl::hash absl::status_macros)
