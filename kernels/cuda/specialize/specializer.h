#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_SPECIALIZER_H_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_SPECIALIZER_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/specialize/task_shape.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cuda {

// Compiles a kernel of its own for each shape of task that keeps coming. That takes about a second,
// in the background. Nobody waits for it: until it is ready, or if it fails, the general kernel
// runs the task, and gives the same bits. Thread-safe.
class Specializer {
 public:
  // Unloading a kernel would hold up all lanes, so each stays, and later shapes get none.
  static constexpr int kMostKernels = 1024;

  Specializer(Gpu& gpu, const CudaOptions& options);
  // Kills the compilers' processes, and waits for any compilation in this process.
  ~Specializer() { stopping_ = true; }

  // The task's kernel, or null. Each call counts toward compiling one.
  cudaKernel_t Find(const block::BuiltTask& task) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    // The work so far. Once it has reached the options' `after_points`, the entry is never erased.
    std::int64_t points = 0;
    LoadedCode code;
    cudaKernel_t kernel = nullptr;
  };

  absl::Status Compile(const TaskShape& shape, Entry& entry) ABSL_LOCKS_EXCLUDED(mutex_);

  Gpu& gpu_;
  const std::string helper_program_;
  const SpecializerOptions options_;
  Mutex mutex_;
  absl::node_hash_map<TaskShape, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  int kernels_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> stopping_ = false;
  WorkerPool threads_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_SPECIALIZER_H_
