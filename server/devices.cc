#include "server/devices.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/threads/worker_pool.h"
#include "server/log.h"

namespace spectrad {
namespace {

using StartLanes = absl::FunctionRef<absl::StatusOr<OpenDevice>(std::unique_ptr<Backend>)>;

absl::StatusOr<OpenDevice> OpenCpu([[maybe_unused]] StartLanes start) {
#ifdef SPECTRAD_HAS_CPU
  return start(NewCpuBackend(AvailableCores()));
#else
  return absl::UnimplementedError("this build has no CPU back end");
#endif
}

#ifdef SPECTRAD_HAS_CUDA
absl::StatusOr<OpenDevice> OpenGpu(int number, StartLanes start) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, NewCudaBackend(number));
  return start(std::move(backend));
}

absl::StatusOr<OpenDevice> OpenAnyGpu(StartLanes start) {
  ABSL_ASSIGN_OR_RETURN(const int gpus, CountGpus());
  absl::Status first_error;
  for (int number = 0; number < gpus; ++number) {
    absl::StatusOr<OpenDevice> gpu = OpenGpu(number, start);
    if (gpu.ok()) return gpu;
    first_error.Update(gpu.status());
  }
  return first_error;
}
#else
absl::StatusOr<OpenDevice> OpenAnyGpu(StartLanes /*start*/) {
  return absl::UnimplementedError("this build has no CUDA back end");
}

absl::StatusOr<OpenDevice> OpenGpu(int /*number*/, StartLanes start) { return OpenAnyGpu(start); }
#endif

}  // namespace

absl::StatusOr<OpenDevice> Open(std::string_view device, const Batcher::Options& options,
                                const BackendWrapper& wrap) {
  const auto start = [&](std::unique_ptr<Backend> backend) -> absl::StatusOr<OpenDevice> {
    if (wrap) backend = wrap(std::move(backend));
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Batcher> batcher, Batcher::Create(*backend, options));
    return OpenDevice{std::move(backend), std::move(batcher)};
  };
  if (device == "cpu") return OpenCpu(start);
  if (device == "auto") {
    absl::StatusOr<OpenDevice> gpu = OpenAnyGpu(start);
    if (gpu.ok()) {
      Log(absl::StrCat("using ", gpu->backend->device().id,
                       ", the first GPU that works: ", gpu->backend->device().model));
      return gpu;
    }
#ifndef SPECTRAD_HAS_CPU
    return absl::UnavailableError(
        absl::StrCat("this build needs a GPU, but ", gpu.status().message()));
#endif
    Log(absl::StrCat("using the CPU, because no GPU works: ", gpu.status().message()));
    return OpenCpu(start);
  }
  int number = -1;
  if (device != "cuda" && !(device.starts_with("cuda:") &&
                            absl::SimpleAtoi(device.substr(5), &number) && number >= 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--device is '", device, "', but must be auto, cpu, cuda or cuda:N"));
  }
  absl::StatusOr<OpenDevice> gpu = number < 0 ? OpenAnyGpu(start) : OpenGpu(number, start);
  if (gpu.ok()) return gpu;
  return absl::UnavailableError(absl::StrCat("--device=", device, " needs a working GPU, but ",
                                             gpu.status().message(),
                                             "; --device=cpu runs without one"));
}

}  // namespace spectrad
