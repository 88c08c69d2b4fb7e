#ifndef SPECTRAD_CLIENT_CPP_PROCESS_H_
#define SPECTRAD_CLIENT_CPP_PROCESS_H_

#include <pthread.h>

#include <atomic>

namespace spectrad::client_internal {

// Remembers the process that made it. A forked child has none of its parent's threads, and may have
// inherited a locked mutex or a socket that the parent still uses, so it must touch none of them.
class Process {
 public:
  // Makes no system call.
  bool IsCurrent() const { return forks_ == Forks(); }

 private:
  static int Forks() {
    static std::atomic<int> forks = 0;
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++forks; });
    return forks.load(std::memory_order_relaxed);
  }

  int forks_ = Forks();
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_PROCESS_H_
