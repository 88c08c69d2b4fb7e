#ifndef SPECTRAD_KERNELS_CUDA_SHARED_LIBRARY_H_
#define SPECTRAD_KERNELS_CUDA_SHARED_LIBRARY_H_

#include <dlfcn.h>

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace spectrad::cuda {

// One of CUDA's libraries, loaded at run time so that the server also starts without it. It stays
// loaded. Find its functions, and then check status().
class SharedLibrary {
 public:
  // `title` is for messages, as in "cuFFT".
  SharedLibrary(const char* title, const std::string& file) : file_(file) {
    for (const std::string& path : {file, "/usr/local/cuda/lib64/" + file}) {
      if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_NOW);
    }
    if (handle_ != nullptr) return;
    status_ = absl::UnavailableError(absl::StrCat(
        title, " (", file, ", of CUDA 13) cannot be loaded; put its folder on LD_LIBRARY_PATH"));
  }

  template <typename Function>
  void Find(Function& function, const char* symbol) {
    if (!status_.ok()) return;
    function = reinterpret_cast<Function>(dlsym(handle_, symbol));
    if (function == nullptr) {
      status_ = absl::UnavailableError(absl::StrCat(file_, " has no ", symbol));
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  const std::string file_;
  void* handle_ = nullptr;
  absl::Status status_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SHARED_LIBRARY_H_
