#ifndef SPECTRAD_KERNELS_CUDA_FFT_CUFFT_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_CUFFT_PLAN_H_

#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "kernels/cuda/runtime.h"
#include "kernels/graph/primitives.h"
#include "kernels/threads/mutex.h"

namespace spectrad::cuda {

// Loads cuFFT, once, or says why that fails.
absl::Status LoadCufft();

// One cuFFT handle: a fixed number of dense complex transforms, out of place. It owns no work area.
// Thread-safe: it is lent to one stream at a time, for as long as a launch takes.
class CufftPlan {
 public:
  // `key` must be of the complex domain.
  static absl::StatusOr<std::unique_ptr<CufftPlan>> Create(Gpu& gpu, const PlanKey& key,
                                                           std::int64_t batch);
  ~CufftPlan();

  absl::Status Enqueue(const void* source, void* target, const StreamAndWorkArea& place);

 private:
  CufftPlan(Gpu& gpu, const PlanKey& key, int handle) : gpu_(gpu), key_(key), handle_(handle) {}

  Gpu& gpu_;
  const PlanKey key_;
  const int handle_;
  std::size_t work_bytes_ = 0;
  Mutex lent_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_CUFFT_PLAN_H_
