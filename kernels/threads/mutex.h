// The project's lock. Its annotations let clang's -Wthread-safety check, in `./dev lint`, that each
// ABSL_GUARDED_BY member is used only under its mutex. absl::Mutex would do that too, but prebuilt
// it neither links into a debug build nor works under ThreadSanitizer.
//
//   Mutex mutex_;
//   int count_ ABSL_GUARDED_BY(mutex_) = 0;
//   void Count() { const Lock lock(mutex_); ++count_; }

#ifndef SPECTRAD_KERNELS_THREADS_MUTEX_H_
#define SPECTRAD_KERNELS_THREADS_MUTEX_H_

#include <atomic>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace spectrad {

// Tells the processor that this thread is spinning.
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

// Holds a Mutex until it is destroyed, or until Release().
class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() = default;
  void Release() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }

 private:
  std::unique_lock<Mutex> lock_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_MUTEX_H_
