#ifndef SPECTRAD_KERNELS_CUDA_FFT_PLANNER_H_
#define SPECTRAD_KERNELS_CUDA_FFT_PLANNER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/cuda/fft/plan_helper.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cuda {

// Makes the TransformPlans of one GPU, and says what they will need. Thread-safe; must outlive
// them.
class Planner {
 public:
  // `helper_program` is as in CudaOptions.
  Planner(Gpu& gpu, const std::string& helper_program)
      : gpu_(gpu), helper_(helper_program, gpu.number()) {}

  absl::StatusOr<std::shared_ptr<TransformPlan>> NewPlan(const PlanKey& key);

  // Estimates of the plan's tables, and of the work area that cuFFT wants for one transform.
  std::int64_t TableBytes(const PlanKey& key) const;
  std::int64_t WorkAreaBytes(const PlanKey& key) const;

 private:
  absl::StatusOr<std::shared_ptr<ComplexPlan>> NewComplexPlan(const PlanKey& key)
      ABSL_LOCKS_EXCLUDED(mutex_);

  Gpu& gpu_;
  PlanHelper helper_;
  // They build cuFFT's plans for larger batches.
  WorkerPool threads_{2};
  Mutex mutex_;
  // Those that ChirpPlans use. Their keys are few.
  absl::flat_hash_map<PlanKey, std::weak_ptr<TransformPlan>> convolutions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_PLANNER_H_
