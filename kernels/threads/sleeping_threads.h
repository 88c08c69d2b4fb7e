#ifndef SPECTRAD_KERNELS_THREADS_SLEEPING_THREADS_H_
#define SPECTRAD_KERNELS_THREADS_SLEEPING_THREADS_H_

#include <semaphore.h>

#include <memory>
#include <vector>

#include "kernels/threads/mutex.h"

namespace spectrad {

// Where idle threads sleep. Every call needs the lock of the mutex that guards their work.
//
// Unlike a condition variable, it never makes the waker wait, and it wakes the thread that slept
// last, whose caches are warm.
class SleepingThreads {
 public:
  // Wakes a thread when it is destroyed, so keep it until the lock is released.
  struct Post {
    void operator()(sem_t* semaphore) const { sem_post(semaphore); }
  };
  using Wakeup = std::unique_ptr<sem_t, Post>;

  // Unlocks, sleeps until woken, and locks again.
  void Sleep(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    sleepers_.push_back(&semaphore);
    mutex.unlock();
    while (sem_wait(&semaphore) != 0) continue;  // A signal came.
    sem_destroy(&semaphore);
    mutex.lock();
  }

  // Null if no thread sleeps.
  Wakeup TakeOne() {
    if (sleepers_.empty()) return nullptr;
    Wakeup wakeup(sleepers_.back());
    sleepers_.pop_back();
    return wakeup;
  }

 private:
  std::vector<sem_t*> sleepers_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_SLEEPING_THREADS_H_
