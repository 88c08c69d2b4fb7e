#include "server/devices.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/fft/plan_helper.h"
#include "kernels/cuda/specialize/compile_helper.h"
#include "server/log.h"
#include "server/machine.h"

namespace spectrad {
namespace {

using Backends = std::vector<std::unique_ptr<Backend>>;
using StartLanes = absl::FunctionRef<absl::StatusOr<OpenDevices>(Backends)>;

constexpr int kMostGpus = 64;

absl::StatusOr<OpenDevices> OpenCpu([[maybe_unused]] StartLanes start) {
#ifdef SPECTRAD_HAS_CPU
  Backends cpu;
  cpu.push_back(NewCpuBackend(UsableCores()));
  return start(std::move(cpu));
#else
  return absl::UnimplementedError("this build has no CPU back end");
#endif
}

#ifdef SPECTRAD_HAS_CUDA
absl::StatusOr<OpenDevices> OpenGpus(const std::vector<int>& numbers, const CudaOptions& cuda,
                                     StartLanes start) {
  Backends gpus;
  for (const int number : numbers) {
    ABSL_ASSIGN_OR_RETURN(gpus.emplace_back(), NewCudaBackend(number, cuda));
  }
  const auto model = [](const auto& gpu) { return gpu->device().model; };
  if (std::ranges::adjacent_find(gpus, std::not_equal_to(), model) != gpus.end()) {
    Log("warning: the GPUs are of different models, so a result's last bits can depend on which "
        "of them is free");
  }
  return start(std::move(gpus));
}

absl::StatusOr<OpenDevices> OpenAnyGpu(const CudaOptions& cuda, StartLanes start) {
  ABSL_ASSIGN_OR_RETURN(const int gpus, CountGpus());
  absl::Status first_error;
  for (int number = 0; number < gpus; ++number) {
    absl::StatusOr<OpenDevices> gpu = OpenGpus({number}, cuda, start);
    if (gpu.ok()) return gpu;
    first_error.Update(gpu.status());
  }
  return first_error;
}
#else
absl::StatusOr<OpenDevices> OpenAnyGpu(const CudaOptions& /*cuda*/, StartLanes /*start*/) {
  return absl::UnimplementedError("this build has no CUDA back end");
}

absl::StatusOr<OpenDevices> OpenGpus(const std::vector<int>& /*numbers*/, const CudaOptions& cuda,
                                     StartLanes start) {
  return OpenAnyGpu(cuda, start);
}
#endif

}  // namespace

#ifdef SPECTRAD_HAS_CUDA
std::optional<int> HelperProcesses::RunIfOne(int argc, char** argv) {
  if (argc == 2 && argv[1] == cuda::kPlanHelperFlag) return cuda::RunPlanHelper();
  if (argc == 2 && argv[1] == cuda::kCompileHelperFlag) return cuda::RunCompileHelper();
  return std::nullopt;
}

HelperProcesses::HelperProcesses(std::string_view device) {
  if (device != "cpu") kernel_cache_ = std::make_shared<cuda::KernelCache>();
}
#else
std::optional<int> HelperProcesses::RunIfOne(int /*argc*/, char** /*argv*/) { return std::nullopt; }

HelperProcesses::HelperProcesses(std::string_view /*device*/) {}
#endif

absl::StatusOr<std::vector<int>> NamedGpus(std::string_view device) {
  std::vector<int> numbers;
  if (device == "auto" || device == "cpu" || device == "cuda") return numbers;
  absl::Status unfit = absl::InvalidArgumentError(
      absl::StrCat("'", device, "' must be auto, cpu, cuda, or up to ", kMostGpus,
                   " GPUs by number, as in cuda:0 or cuda:0,1"));
  if (!absl::ConsumePrefix(&device, "cuda:")) return unfit;
  for (const std::string_view text : absl::StrSplit(device, ',')) {
    int& number = numbers.emplace_back();
    if (!absl::SimpleAtoi(text, &number) || number < 0 || numbers.size() > kMostGpus) return unfit;
  }
  return numbers;
}

absl::StatusOr<OpenDevices> Open(std::string_view device, const Batcher::Options& options,
                                 const BackendWrapper& wrap, const HelperProcesses* helpers) {
  CudaOptions cuda = {.helper_program = helpers != nullptr ? "/proc/self/exe" : ""};
  cuda.specializer.threads = std::max(1, UsableCores() / 8);
  cuda.specializer.on_failure = [](const absl::Status& status) {
    static std::once_flag failure, limit;
    std::call_once(absl::IsResourceExhausted(status) ? limit : failure, Log,
                   absl::StrCat("some transforms will stay on the slower, general kernel: ",
                                status.message()));
  };
  const auto start = [&](Backends backends) -> absl::StatusOr<OpenDevices> {
    std::vector<Backend*> lent;
    for (std::unique_ptr<Backend>& backend : backends) {
      if (wrap) backend = wrap(std::move(backend));
      lent.push_back(backend.get());
    }
    Batcher::Options shared = options;
    shared.copy_threads = std::max(1, UsableCores() / 2);
    shared.plans.max_bytes /= std::ssize(backends);
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Batcher> batcher, Batcher::Create(lent, shared));
    return OpenDevices{std::move(backends), std::move(batcher)};
  };
  if (device == "cpu") return OpenCpu(start);
  if (device == "auto") {
    absl::StatusOr<OpenDevices> gpu = OpenAnyGpu(cuda, start);
    if (gpu.ok()) {
      const Backend::Device& found = gpu->backends[0]->device();
      Log(absl::StrCat("using ", found.id, ", the first GPU that works: ", found.model));
      return gpu;
    }
#ifndef SPECTRAD_HAS_CPU
    return absl::UnavailableError(
        absl::StrCat("this build needs a GPU, but ", gpu.status().message()));
#endif
    Log(absl::StrCat("using the CPU, because no GPU works: ", gpu.status().message()));
    return OpenCpu(start);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<int> numbers, NamedGpus(device));
  absl::StatusOr<OpenDevices> gpus =
      numbers.empty() ? OpenAnyGpu(cuda, start) : OpenGpus(numbers, cuda, start);
  if (gpus.ok()) return gpus;
  std::string message =
      absl::StrCat("--device=", device, " needs a working GPU, but ", gpus.status().message());
#ifdef SPECTRAD_HAS_CPU
  message += "; --device=cpu runs without one";
#endif
  return absl::UnavailableError(message);
}

}  // namespace spectrad
