#ifndef SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
#define SPECTRAD_CLIENT_CPP_CALL_THREADS_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// Runs blocking calls on threads that start when they are first needed. Thread-safe.
class CallThreads {
 public:
  // Enough calls at once to fill the server's batches. Later ones wait their turn.
  static constexpr int kMaxThreads = 64;

  // Waits for every call.
  ~CallThreads();

  void Start(std::function<void()> call);

 private:
  void Serve();

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  int idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
