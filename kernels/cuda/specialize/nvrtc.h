// Compiles CUDA source at run time, with NVRTC. Thread-safe, and needs no GPU.

#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_NVRTC_H_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_NVRTC_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace spectrad::cuda {

// Returns machine code for an `architecture` such as 90. The source can include DeviceHeaders().
absl::StatusOr<std::string> CompileForGpu(const std::string& source, int architecture);

struct DeviceHeader {
  // As in an #include.
  const char* name;
  const char* text;
};

// The build copies them into the program, by the list in device_headers.cmake.
absl::Span<const DeviceHeader> DeviceHeaders();

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_NVRTC_H_
