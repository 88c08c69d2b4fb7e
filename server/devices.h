#ifndef SPECTRAD_SERVER_DEVICES_H_
#define SPECTRAD_SERVER_DEVICES_H_

#include <memory>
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

// The numbers in a value of --device, such as "cuda:0,1"; none for "auto", "cpu" or "cuda".
absl::StatusOr<std::vector<int>> NamedGpus(std::string_view device);

// Opens what --device names. "auto" takes the first GPU that works, else the CPU, and logs why.
// The devices share the bytes of `options.plans`.
absl::StatusOr<OpenDevices> Open(std::string_view device, const Batcher::Options& options = {},
                                 const BackendWrapper& wrap = {});

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_DEVICES_H_
