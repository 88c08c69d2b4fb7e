spectrad_test(kernels_test
  SOURCES backend/plan_cache_test.cc backend/result_pool_test.cc steps/compile_test.cc
    tensor/tensor_test.cc threads/threads_test.cc
  DEPS spectrad_backend spectrad_steps)

# One suite for both back ends.
spectrad_test(backend_test
  SOURCES backend_fixture.cc fft_test.cc fusion_test.cc isolation_test.cc kept_operand_test.cc
    long_row_test.cc peaks_test.cc segments_test.cc top_k_reference.cc top_k_test.cc
  DEPS spectrad_steps $<TARGET_NAME_IF_EXISTS:spectrad_cpu> $<TARGET_NAME_IF_EXISTS:spectrad_cuda>)
if(SPECTRAD_CUDA)
  target_sources(backend_test PRIVATE cuda/places_test.cc cuda/select_test.cc
    cuda/specialize_test.cc cuda/steady_state_test.cc)
endif()
