// Starts this program again, for work that would hold up or swell the server's own process.

#ifndef SPECTRAD_KERNELS_CUDA_HELPER_PROCESS_H_
#define SPECTRAD_KERNELS_CUDA_HELPER_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace spectrad::cuda {

// The helper gets `flag` as its only argument, and that descriptor as its standard input and
// output. The caller must reap it.
absl::StatusOr<pid_t> SpawnHelper(const std::string& program, std::string_view flag, int channel);

// A helper calls this first, so as not to keep the server's ports and connections open.
void CloseInheritedDescriptors();

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_HELPER_PROCESS_H_
