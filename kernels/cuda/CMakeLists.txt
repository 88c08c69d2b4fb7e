find_package(CUDAToolkit REQUIRED)

# cuFFT is loaded at run time and the runtime is static, so the server starts on any machine.
spectrad_library(spectrad_cuda
  SOURCES cuda_backend.cc enqueue.cc lane.cc runtime.cc workspace.cc
    formulas.cu gather.cu map.cu normalize.cu peaks.cu
    fft/block_transform.cu fft/checked_plan.cc fft/chirp_kernels.cu fft/chirp_plan.cc
    fft/cufft_plan.cc fft/real_kernels.cu fft/transform.cc
    segments/fused.cu segments/passes.cu segments/segments.cc
    select/buckets.cu select/index_order.cu select/one_block.cu select/plan.cc select/select.cc
    select/short_runs.cu
  DEPS spectrad_backend spectrad_trace CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_definitions(spectrad_cuda PUBLIC SPECTRAD_HAS_CUDA)
target_compile_options(spectrad_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
# A thread of a Map takes several elements, and which of them an element is depends on its batch. So
# the compiler must not be free to fuse a product and a sum in one and not in another.
set_source_files_properties(map.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
