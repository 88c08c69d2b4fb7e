find_package(CUDAToolkit REQUIRED)

include(specialize/device_headers.cmake)

# cuFFT and NVRTC are loaded at run time and the runtime is static, so the server starts anywhere.
spectrad_library(spectrad_cuda
  SOURCES cuda_backend.cc enqueue.cc helper_process.cc lane.cc runtime.cc workspace.cc
    formulas.cu gather.cu map.cu normalize.cu peaks.cu
    block/geometry.cc block/kernel_double.cu block/kernel_single.cu block/launcher.cc
    block/line_layout.cc block/line_plan.cc block/stage_writer.cc block/task_builder.cc
    fft/checked_plan.cc fft/chirp_plan.cc fft/copy_task.cc fft/cufft_plan.cc fft/dense_transform.cc
    fft/pass_layout.cc fft/pass_plan.cc fft/plan_helper.cc fft/planner.cc fft/real_kernels.cu
    fft/transform.cc
    segments/fused.cc segments/passes.cu segments/segments.cc
    select/buckets.cu select/index_order.cu select/one_block.cu select/plan.cc select/select.cc
    select/short_runs.cu
    specialize/compile_helper.cc specialize/nvrtc.cc specialize/source.cc specialize/specializer.cc
    specialize/task_shape.cc ${CMAKE_CURRENT_BINARY_DIR}/device_headers.cc
  DEPS absl::check spectrad_backend spectrad_trace CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_definitions(spectrad_cuda PUBLIC SPECTRAD_HAS_CUDA)
target_compile_options(spectrad_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
# An operation must have the same bits in a Map and in a transform's chain, and whichever of its
# thread's elements it works on. So the compiler must not be free to fuse a product and a sum.
set_source_files_properties(block/kernel_double.cu block/kernel_single.cu map.cu
  PROPERTIES COMPILE_OPTIONS --fmad=false)
