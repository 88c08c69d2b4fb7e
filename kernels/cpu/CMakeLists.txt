pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3>=3.3.9 fftw3f>=3.3.9)
find_library(FFTW_THREADS fftw3_threads HINTS ${FFTW_LIBRARY_DIRS} REQUIRED)
find_library(FFTWF_THREADS fftw3f_threads HINTS ${FFTW_LIBRARY_DIRS} REQUIRED)

spectrad_library(spectrad_cpu
  SOURCES cpu_backend.cc fftw_plan.cc gather.cc peaks.cc segments.cc select.cc
  DEPS spectrad_program spectrad_threads ${FFTW_THREADS} ${FFTWF_THREADS} PkgConfig::FFTW)
target_compile_definitions(spectrad_cpu PUBLIC SPECTRAD_HAS_CPU)
