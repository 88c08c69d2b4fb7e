#ifndef SPECTRAD_KERNELS_THREADS_MUTEX_H_
#define SPECTRAD_KERNELS_THREADS_MUTEX_H_

#include <atomic>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace spectrad {

// For each turn of a loop that spins.
inline void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// A mutex for brief sections that many threads pass through. A thread that finds it locked spins
// for a while before it sleeps, since being woken takes many times as long as the section.
class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    for (int spins = 0; locked_.load(std::memory_order_relaxed) || !mutex_.try_lock(); Pause()) {
      if (++spins < kSpins) continue;
      mutex_.lock();
      break;
    }
    locked_.store(true, std::memory_order_relaxed);
  }

  void unlock() ABSL_UNLOCK_FUNCTION() {
    locked_.store(false, std::memory_order_relaxed);
    mutex_.unlock();
  }

 private:
  // Some tens of microseconds.
  static constexpr int kSpins = 1000;

  std::mutex mutex_;
  // Only a hint, which threads can watch without writing.
  std::atomic<bool> locked_ = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_MUTEX_H_
