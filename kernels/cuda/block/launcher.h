#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_LAUNCHER_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_LAUNCHER_H_

#include "absl/status/status.h"
#include "kernels/cuda/block/built_task.h"
#include "kernels/cuda/block/stages.h"
#include "kernels/cuda/runtime.h"

namespace spectrad::cuda::block {

// Loads the block kernel on this GPU, and lets it use all shared memory. Call it once.
absl::Status PrepareKernels(const Gpu& gpu);

// By its specialized kernel, if that is ready.
absl::Status LaunchTask(const Gpu& gpu, const BuiltTask& task, cudaStream_t stream);

// Gathers tasks, so that many small ones of different shapes share a launch. None of them may write
// what another reads. Used by one thread at a time.
//
//   for (...) ABSL_RETURN_IF_ERROR(shared.Add(task, stream));
//   ABSL_RETURN_IF_ERROR(shared.Flush(stream));
class SharedLaunch {
 public:
  explicit SharedLaunch(const Gpu& gpu) : gpu_(gpu) {}

  // May launch earlier tasks, to make room.
  absl::Status Add(const BuiltTask& task, cudaStream_t stream);
  absl::Status Flush(cudaStream_t stream);
  // Forgets the tasks that have not been launched.
  void Clear();

 private:
  struct Pending {
    Launch launch;
    int tasks = 0;
    // All of them, as if they were one.
    BuiltTask all;
  };

  absl::Status Flush(bool double_precision, cudaStream_t stream);

  const Gpu& gpu_;
  // For single and for double precision.
  Pending pending_[2];
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_LAUNCHER_H_
