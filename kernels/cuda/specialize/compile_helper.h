// Runs NVRTC in a process of its own, one for each kernel. There it can have a low priority without
// holding up a lane, its memory is given back at once, and a crash costs only that kernel.

#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_COMPILE_HELPER_H_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_COMPILE_HELPER_H_

#include <atomic>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace spectrad::cuda {

// The helper's program gets this as its only argument.
inline constexpr std::string_view kCompileHelperFlag = "--compile_helper";

// The server's side: as CompileForGpu(). Returns CANCELLED soon after `stop` is set.
absl::StatusOr<std::string> CompileInHelper(const std::string& program, const std::string& source,
                                            int architecture, const std::atomic<bool>& stop);

// The helper's side. It reads the architecture and the source from its standard input, and writes
// the code or an error to its standard output. Returns an exit code.
int RunCompileHelper();

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_COMPILE_HELPER_H_
