#ifndef SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
#define SPECTRAD_CLIENT_CPP_CALL_THREADS_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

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

  // Guards all below.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  std::vector<std::thread> threads_;
  int idle_ = 0;
  bool stopping_ = false;
};

}  // namespace spectrad::client_internal

#endif  // SPECTRAD_CLIENT_CPP_CALL_THREADS_H_
