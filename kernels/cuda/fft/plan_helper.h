// Keeps the building of a cuFFT plan from holding up the lanes.
//
// A new plan links kernels for up to a fifth of a second, and meanwhile nothing in its process can
// launch. But the driver keeps linked kernels in a cache on disk. So a helper process builds each
// plan first, and the server's own then finds its kernels there. The helper has a CUDA context of
// its own, which takes about 540 MiB of the GPU, so it ends when it is idle.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_PLAN_HELPER_H_
#define SPECTRAD_KERNELS_CUDA_FFT_PLAN_HELPER_H_

#include <sys/types.h>

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

// The helper's program gets this as its only argument.
inline constexpr std::string_view kPlanHelperFlag = "--plan_helper";

// The server's side. It starts the helper when one is needed. Thread-safe.
class PlanHelper {
 public:
  // With an empty `program`, it does nothing.
  PlanHelper(std::string program, int gpu) : program_(std::move(program)), gpu_(gpu) {}
  ~PlanHelper();

  // Returns when the helper has built that plan, or has failed to. The caller builds its own either
  // way, and so meets any error itself.
  void Rehearse(const PlanKey& key, std::int64_t batch);

 private:
  bool Start();
  void Stop();

  const std::string program_;
  const int gpu_;
  std::mutex mutex_;
  // To the helper's standard input, or -1.
  int socket_ = -1;
  // Waits for the helper to end, so that it leaves no zombie.
  std::thread reaper_;
};

// The helper's side: builds plans until the server has gone, or has asked for none for some
// seconds. Returns an exit code.
int RunPlanHelper();

// The driver's cache of kernels, in a private temporary folder if the usual one is off or cannot be
// written. Make one before the first call of CUDA and before any thread starts, since it sets the
// environment. It removes the folder at its end, or at std::quick_exit().
class KernelCache {
 public:
  KernelCache();
  KernelCache(const KernelCache&) = delete;
  KernelCache& operator=(const KernelCache&) = delete;
  ~KernelCache();

 private:
  std::string folder_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_PLAN_HELPER_H_
