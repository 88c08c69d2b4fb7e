#ifndef SPECTRAD_SERVER_DEVICES_H_
#define SPECTRAD_SERVER_DEVICES_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "server/batching/batcher.h"
#include "server/serve.h"

namespace spectrad {

// Back ends of one kind, with their lanes running.
struct OpenDevices {
  std::vector<std::unique_ptr<Backend>> backends;
  std::unique_ptr<Batcher> batcher;
};

// Lets the GPUs build cuFFT plans and compile kernels in other processes of this program, as
// plan_helper.h and compile_helper.h in kernels/cuda describe it. Make one before any thread
// starts.
class HelperProcesses {
 public:
  // The exit code, if this process was started as such a helper.
  static std::optional<int> RunIfOne(int argc, char** argv);

  // `device` is the value of --device.
  explicit HelperProcesses(std::string_view device);

 private:
  std::shared_ptr<void> kernel_cache_;
};

// The numbers in a value of --device, such as "cuda:0,1"; none for "auto", "cpu" or "cuda".
absl::StatusOr<std::vector<int>> NamedGpus(std::string_view device);

// Opens what --device names. "auto" takes the first GPU that works, else the CPU, and logs why.
// The devices share the bytes of `options.plans`.
absl::StatusOr<OpenDevices> Open(std::string_view device, const Batcher::Options& options = {},
                                 const BackendWrapper& wrap = {},
                                 const HelperProcesses* helpers = nullptr);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_DEVICES_H_
