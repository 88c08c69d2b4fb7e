#ifndef SPECTRAD_KERNELS_CUDA_WORKSPACE_H_
#define SPECTRAD_KERNELS_CUDA_WORKSPACE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "kernels/cuda/fft/complex_plan.h"
#include "kernels/cuda/runtime.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/sleeping_threads.h"

namespace spectrad::cuda {

// How many lanes of a GPU can run at once.
inline constexpr int kLanes = 8;

// A batch whose buffers are within this size runs in a workspace, and allocates nothing.
inline constexpr std::int64_t kMaxBatchBytes = std::int64_t{8} << 20;
// Those buffers with their spare rows, and the largest scratch: that of segments of odd length.
inline constexpr std::int64_t kDeviceBytes = 2 * kMaxBatchBytes + 3 * kTileBytes + (1 << 20);
inline constexpr std::int64_t kWorkAreaBytes = 4 * kTileBytes;
inline constexpr std::int64_t kStagingBytes = kMaxBatchBytes;

// What a lane needs while it runs.
struct Workspace {
  Stream stream;
  PinnedBytes staging;
  DeviceBytes block;
  // For cuFFT.
  DeviceBytes work_area;
};

// The workspaces of one GPU. A lane has one only while it runs, so rows that wait for their turn
// hold none. Thread-safe.
class Workspaces {
 public:
  explicit Workspaces(Gpu& gpu) : gpu_(gpu) {}

  // Makes one more, unless there are kLanes.
  absl::Status AddUnlessFull() ABSL_LOCKS_EXCLUDED(mutex_);

  // The one that was used last. Waits if all are taken.
  std::unique_ptr<Workspace> Take() ABSL_LOCKS_EXCLUDED(mutex_);
  // Its stream must have no work left that uses it.
  void Put(std::unique_ptr<Workspace> workspace) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Gpu& gpu_;
  Mutex mutex_;
  int count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::unique_ptr<Workspace>> free_ ABSL_GUARDED_BY(mutex_);
  SleepingThreads takers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_WORKSPACE_H_
