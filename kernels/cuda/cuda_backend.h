// The back end for NVIDIA GPUs. This header needs no CUDA header, and the program that includes it
// starts on a machine without a GPU.
//
//   ABSL_ASSIGN_OR_RETURN(std::unique_ptr<CudaBackend> backend, NewCudaBackend(/*gpu=*/0));
//
// kernels/backend/backend.h says how to use one, and from which threads.

#ifndef SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_
#define SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_

#include <climits>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"

namespace spectrad {

// At least 1, or an error that says why there is no GPU. Safe on a machine without a driver.
absl::StatusOr<int> CountGpus();

namespace cuda {
class Gpu;
}

// A Backend that also shows its GPU, for tests and benchmarks.
class CudaBackend : public Backend {
 public:
  virtual cuda::Gpu& gpu() = 0;
};

// For the kernels that are compiled at run time, as specialize/specializer.h describes them.
struct SpecializerOptions {
  // With none, the general kernel runs everything.
  int threads = 1;
  // A shape gets its kernel once this many points have gone through it: about a millisecond of the
  // GPU's time, or 16,384 small launches. At least 1.
  std::int64_t after_points = std::int64_t{1} << 27;
  // Told why a shape gets none. Called on one of those threads.
  std::function<void(const absl::Status&)> on_failure = {};
};

struct CudaOptions {
  // A program that can run as a helper, as fft/plan_helper.h and specialize/compile_helper.h
  // describe them. Without one, building a cuFFT plan holds up all lanes, and NVRTC runs in this
  // process.
  std::string helper_program = {};
  // For tests: as if the GPU had no more shared memory for a block.
  int most_shared_bytes = INT_MAX;
  SpecializerOptions specializer = {};
};

// Runs programs on the GPU of this number. Fails, and says why, unless our kernels and a cuFFT
// plan can run there.
absl::StatusOr<std::unique_ptr<CudaBackend>> NewCudaBackend(int gpu,
                                                            const CudaOptions& options = {});

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_
