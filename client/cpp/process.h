#ifndef SPECTRAD_CLIENT_CPP_PROCESS_H_
#define SPECTRAD_CLIENT_CPP_PROCESS_H_

#include <pthread.h>

#include <atomic>
#include <memory>
#include <utility>

#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// Guards the little that a forked child takes over from its parent. No fork happens while it is
// held, once any Process has been made.
inline Mutex fork_mutex;

// Remembers the process that made it. A forked child has none of its parent's threads, and may have
// inherited a locked mutex or a socket that the parent still uses, so it must touch none of them.
class Process {
 public:
  // Makes no system call.
  bool IsCurrent() const { return forks_ == Forks(); }

  // How many forks have led to this process.
  static int Forks() {
    static std::atomic<int> forks = 0;
    [[maybe_unused]] static const int registered = pthread_atfork(LockForFork, UnlockAfterFork, [] {
      ++forks;
      UnlockAfterFork();
    });
    return forks.load(std::memory_order_relaxed);
  }

 private:
  static void LockForFork() ABSL_NO_THREAD_SAFETY_ANALYSIS { fork_mutex.lock(); }
  static void UnlockAfterFork() ABSL_NO_THREAD_SAFETY_ANALYSIS { fork_mutex.unlock(); }

  int forks_ = Forks();
};

// A forked child does not destroy it, since that would wait for threads that the child lacks.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeForThisProcess(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [process = Process()](T* object) {
            if (process.IsCurrent()) delete object;
          }};
}

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_PROCESS_H_
