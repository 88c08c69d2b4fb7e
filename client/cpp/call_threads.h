#ifndef SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
#define SPECTRAD_CLIENT_CPP_CALL_THREADS_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/threads/mutex.h"

namespace spectrad::client_internal {

// Runs blocking calls on threads that start when they are first needed. Calls that find every
// thread busy wait their turn. Thread-safe.
class CallThreads {
 public:
  explicit CallThreads(int max_threads) : max_threads_(max_threads) {}
  // Waits for every call.
  ~CallThreads();

  void Start(std::function<void()> call);

  // Calls `body` for each index below `count`, up to `at_once` at a time, until one returns false.
  // The caller takes indices too, and never waits for a thread to become free, so loops may nest.
  void ForEach(std::int64_t count, int at_once, absl::FunctionRef<bool(std::int64_t)> body);

  // Copies `from` to `to`, on several threads if it is large.
  void Copy(std::span<const std::byte> from, std::byte* to);

 private:
  void Serve();

  const int max_threads_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  int idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
