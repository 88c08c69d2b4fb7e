pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3>=3.3.9 fftw3f>=3.3.9)

spectrad_library(spectrad_cpu
  SOURCES cpu_backend.cc gather.cc normalize.cc peaks.cc segments.cc select.cc workers.cc
    block.cc edges.cc formulas.cc map.cc
    fft/fft.cc fft/fftw_handle.cc fft/long_fft.cc fft/transform.cc
  DEPS spectrad_backend PkgConfig::FFTW)
# These are slow to compile, so they are built side by side with the rest.
set_source_files_properties(block.cc formulas.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Otherwise GCC vectorises neither a square root nor a choice between floats. No result changes.
set_source_files_properties(block.cc PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
target_compile_definitions(spectrad_cpu PUBLIC SPECTRAD_HAS_CPU)
