#ifndef SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_

#include <cstdint>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/cuda/fft/complex_plan.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cuda {

// Makes plans that ask nothing new of cuFFT, for one axis whose length is not a power of two.
//
// While cuFFT plans a length, no lane can launch anything, so a client with ever new lengths would
// hold up all the others. These plans run Bluestein's algorithm with our own kernels, and share one
// cuFFT plan for each power of two. Thread-safe.
class ChirpPlanner {
 public:
  ChirpPlanner(Gpu& gpu, WorkerPool& planners) : gpu_(gpu), planners_(planners) {}

  // Here and below, `key` must be of the complex domain.
  static bool Takes(const PlanKey& key);
  // The work area for one transform.
  static std::int64_t WorkBytes(const PlanKey& key);

  absl::StatusOr<std::shared_ptr<ComplexPlan>> NewPlan(const PlanKey& key);

 private:
  Gpu& gpu_;
  WorkerPool& planners_;
  Mutex mutex_;
  absl::flat_hash_map<PlanKey, std::shared_ptr<ComplexPlan>> padded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_
