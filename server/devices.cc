#include "server/devices.h"

#include <iostream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace {

[[maybe_unused]] absl::StatusOr<OpenDevice> StartLanes(std::unique_ptr<Backend> backend) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Batcher> batcher, Batcher::Create(*backend));
  return OpenDevice{std::move(backend), std::move(batcher)};
}

absl::StatusOr<OpenDevice> OpenCpu() {
#ifdef SPECTRAD_HAS_CPU
  return StartLanes(NewCpuBackend(AvailableCores()));
#else
  return absl::UnimplementedError("this build has no CPU back end");
#endif
}

#ifdef SPECTRAD_HAS_CUDA
absl::StatusOr<OpenDevice> OpenGpu(int number) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, NewCudaBackend(number));
  return StartLanes(std::move(backend));
}

absl::StatusOr<OpenDevice> OpenAnyGpu() {
  ABSL_ASSIGN_OR_RETURN(const int gpus, CountGpus());
  absl::Status first_error;
  for (int number = 0; number < gpus; ++number) {
    absl::StatusOr<OpenDevice> gpu = OpenGpu(number);
    if (gpu.ok()) return gpu;
    first_error.Update(gpu.status());
  }
  return first_error;
}
#else
absl::StatusOr<OpenDevice> OpenAnyGpu() {
  return absl::UnimplementedError("this build has no CUDA back end");
}

absl::StatusOr<OpenDevice> OpenGpu(int /*number*/) { return OpenAnyGpu(); }
#endif

}  // namespace

absl::StatusOr<OpenDevice> Open(std::string_view device) {
  if (device == "cpu") return OpenCpu();
  if (device == "auto") {
    absl::StatusOr<OpenDevice> gpu = OpenAnyGpu();
    if (gpu.ok()) {
      std::cerr << "spectrad: using " << gpu->backend->device().id
                << ", the first GPU that works: " << gpu->backend->device().model << '\n';
      return gpu;
    }
#ifndef SPECTRAD_HAS_CPU
    return absl::UnavailableError(
        absl::StrCat("this build needs a GPU, but ", gpu.status().message()));
#endif
    std::cerr << "spectrad: using the CPU, because no GPU works: " << gpu.status().message()
              << '\n';
    return OpenCpu();
  }
  int number = -1;
  if (device != "cuda" && !(device.starts_with("cuda:") &&
                            absl::SimpleAtoi(device.substr(5), &number) && number >= 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--device is '", device, "', but must be auto, cpu, cuda or cuda:N"));
  }
  absl::StatusOr<OpenDevice> gpu = number < 0 ? OpenAnyGpu() : OpenGpu(number);
  if (gpu.ok()) return gpu;
  return absl::UnavailableError(absl::StrCat("--device=", device, " needs a working GPU, but ",
                                             gpu.status().message(),
                                             "; --device=cpu runs without one"));
}

}  // namespace spectrad
