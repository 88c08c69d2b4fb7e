#ifndef SPECTRAD_KERNELS_CPU_FFTW_PLAN_H_
#define SPECTRAD_KERNELS_CPU_FFTW_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/program/backend.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cpu {

// An FFTW plan for one transform, looped over as many as there are.
//
// FFTW's bits change with the batch count, the thread count, the alignment and with measured
// planning. So the plan is estimated, takes one transform from aligned memory, and is cut into a
// number of tasks that depends on its key alone. Thread-safe.
class FftwPlan : public Plan {
 public:
  static absl::StatusOr<std::shared_ptr<FftwPlan>> Create(const PlanKey& key);

  // What each thread of Run() allocates at most.
  static std::int64_t ScratchBytes(const PlanKey& key);

  // Does what a Transform of `count` does.
  virtual absl::Status Run(std::int64_t count, double scale, const std::byte* source,
                           std::byte* target, WorkerPool& pool) const = 0;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFTW_PLAN_H_
