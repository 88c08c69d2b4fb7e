spectrad_executable(spectrad_faulty SOURCES faulty_server.cc DEPS spectrad_serve)
target_link_options(spectrad_faulty PRIVATE LINKER:--wrap=aligned_alloc
  $<$<BOOL:${SPECTRAD_CUDA}>:LINKER:--wrap=cudaMallocFromPoolAsync>)
