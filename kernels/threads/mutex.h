#ifndef SPECTRAD_KERNELS_THREADS_MUTEX_H_
#define SPECTRAD_KERNELS_THREADS_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"
#include "kernels/threads/knob.h"

namespace spectrad {

// A mutex for brief sections that many threads pass through. A thread that finds it locked spins
// for a while before it sleeps, since being woken takes many times as long as the section.
class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    for (int i = 0; i < KNOB(SPINS, 200); ++i) {
      if (mutex_.try_lock()) return;
      for (int pause = 0; pause < 4; ++pause) Pause();
    }
    mutex_.lock();
  }

  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  static void Pause() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }

  std::mutex mutex_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_MUTEX_H_
