#include "client/cpp/call_threads.h"

#include <utility>

namespace spectrad::client_internal {

CallThreads::~CallThreads() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void CallThreads::Start(std::function<void()> call) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(call));
  if (std::ssize(waiting_) > idle_ && threads_.size() < kMaxThreads) {
    threads_.emplace_back(&CallThreads::Serve, this);
  }
  changed_.notify_one();
}

void CallThreads::Serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    ++idle_;
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    --idle_;
    if (waiting_.empty()) return;
    const std::function<void()> call = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    call();
  }
}

}  // namespace spectrad::client_internal
