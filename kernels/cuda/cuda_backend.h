#ifndef SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_
#define SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_

#include <climits>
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

class CudaBackend : public Backend {
 public:
  virtual cuda::Gpu& gpu() = 0;
};

struct CudaOptions {
  // A program that calls RunPlanHelper() when it has kPlanHelperFlag, as plan_helper.h describes
  // it. Without one, building a cuFFT plan holds up all lanes.
  std::string helper_program = {};
  // For tests: as if the GPU had no more shared memory for a block.
  int most_shared_bytes = INT_MAX;
};

// Runs programs on the GPU of this number. Fails, and says why, unless our kernels and a cuFFT
// plan can run there.
absl::StatusOr<std::unique_ptr<CudaBackend>> NewCudaBackend(int gpu,
                                                            const CudaOptions& options = {});

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_CUDA_CUDA_BACKEND_H_
