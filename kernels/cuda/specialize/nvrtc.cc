#include "kernels/cuda/specialize/nvrtc.h"

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <array>
#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/shared_library.h"

namespace spectrad::cuda {
namespace {

struct Nvrtc {
  Nvrtc() {
    file.Find(describe, "nvrtcGetErrorString");
    file.Find(create, "nvrtcCreateProgram");
    file.Find(destroy, "nvrtcDestroyProgram");
    file.Find(compile, "nvrtcCompileProgram");
    file.Find(log_size, "nvrtcGetProgramLogSize");
    file.Find(log, "nvrtcGetProgramLog");
    file.Find(code_size, "nvrtcGetCUBINSize");
    file.Find(code, "nvrtcGetCUBIN");
  }

  static const Nvrtc& Get() {
    static const Nvrtc& nvrtc = *new Nvrtc;
    return nvrtc;
  }

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("NVRTC failed: ", describe(result)));
  }

  // The log or the code of a program, by the two functions for it.
  absl::StatusOr<std::string> Fetch(nvrtcProgram program, auto get_size, auto get) const {
    std::size_t size = 0;
    ABSL_RETURN_IF_ERROR(Check(get_size(program, &size)));
    std::string bytes(size, '\0');
    ABSL_RETURN_IF_ERROR(Check(get(program, bytes.data())));
    return bytes;
  }

  SharedLibrary file{"NVRTC", absl::StrCat("libnvrtc.so.", CUDART_VERSION / 1000)};
  decltype(&nvrtcGetErrorString) describe = nullptr;
  decltype(&nvrtcCreateProgram) create = nullptr;
  decltype(&nvrtcDestroyProgram) destroy = nullptr;
  decltype(&nvrtcCompileProgram) compile = nullptr;
  decltype(&nvrtcGetProgramLogSize) log_size = nullptr;
  decltype(&nvrtcGetProgramLog) log = nullptr;
  decltype(&nvrtcGetCUBINSize) code_size = nullptr;
  decltype(&nvrtcGetCUBIN) code = nullptr;
};

}  // namespace

absl::StatusOr<std::string> CompileForGpu(const std::string& source, int architecture) {
  const Nvrtc& nvrtc = Nvrtc::Get();
  ABSL_RETURN_IF_ERROR(nvrtc.file.status());
  std::vector<const char*> names, texts;
  for (const auto& [name, text] : DeviceHeaders()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  ABSL_RETURN_IF_ERROR(nvrtc.Check(nvrtc.create(&program, source.c_str(), "specialized.cu",
                                                names.size(), texts.data(), names.data())));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);
  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  // As for the general kernel, no product and sum may be fused unless the source says so. NVRTC's
  // cache would start the driver.
  const std::array options = {target.c_str(), "--std=c++20", "--fmad=false",
                              "--minimal",    "--no-cache",  "--device-as-default-execution-space"};
  const absl::Status status = nvrtc.Check(nvrtc.compile(program, options.size(), options.data()));
  if (status.ok()) return nvrtc.Fetch(program, nvrtc.code_size, nvrtc.code);
  ABSL_ASSIGN_OR_RETURN(const std::string log, nvrtc.Fetch(program, nvrtc.log_size, nvrtc.log));
  return absl::InternalError(absl::StrCat(status.message(), "\n", log.c_str()));
}

}  // namespace spectrad::cuda
