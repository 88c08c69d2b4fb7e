#ifndef SPECTRAD_SERVER_DEVICES_H_
#define SPECTRAD_SERVER_DEVICES_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "server/batching/batcher.h"
#include "server/serve.h"

namespace spectrad {

// A back end with its lanes running.
struct OpenDevice {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Batcher> batcher;
};

// Opens what --device names. "auto" takes the first GPU that works, else the CPU, and logs why.
absl::StatusOr<OpenDevice> Open(std::string_view device, const Batcher::Options& options = {},
                                const BackendWrapper& wrap = {});

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_DEVICES_H_
