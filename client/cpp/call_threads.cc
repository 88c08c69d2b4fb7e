#include "client/cpp/call_threads.h"

#include <utility>

namespace spectrad::client_internal {

CallThreads::~CallThreads() {
  mutex_.lock();
  stopping_ = true;
  mutex_.unlock();
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void CallThreads::Start(std::function<void()> call) {
  const Lock lock(mutex_);
  waiting_.push_back(std::move(call));
  changed_.notify_one();
  if (std::ssize(waiting_) > idle_ && threads_.size() < kMaxThreads) {
    threads_.emplace_back(&CallThreads::Serve, this);
  }
}

void CallThreads::Serve() {
  while (true) {
    Lock lock(mutex_);
    ++idle_;
    while (!stopping_ && waiting_.empty()) changed_.wait(mutex_);
    --idle_;
    if (waiting_.empty()) return;
    const std::function<void()> call = std::move(waiting_.front());
    waiting_.pop_front();
    lock.Release();
    call();
  }
}

}  // namespace spectrad::client_internal
