pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3>=3.3.9 fftw3f>=3.3.9)

spectrad_library(spectrad_cpu
  SOURCES cpu_backend.cc gather.cc normalize.cc peaks.cc segments.cc select.cc workers.cc
    fft/fft.cc fft/fftw_handle.cc fft/long_fft.cc
  DEPS spectrad_backend PkgConfig::FFTW)
target_compile_definitions(spectrad_cpu PUBLIC SPECTRAD_HAS_CPU)
