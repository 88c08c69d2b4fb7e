#include "client/cpp/call_threads.h"

#include <utility>

namespace spectrad::client_internal {

CallThreads::~CallThreads() {
  mutex_.lock();
  stopping_ = true;
  mutex_.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void CallThreads::Start(std::function<void()> call) {
  const absl::MutexLock lock(mutex_);
  waiting_.push_back(std::move(call));
  if (std::ssize(waiting_) > idle_ && threads_.size() < kMaxThreads) {
    threads_.emplace_back(&CallThreads::Serve, this);
  }
}

void CallThreads::Serve() {
  while (true) {
    absl::ReleasableMutexLock lock(mutex_);
    ++idle_;
    mutex_.Await(absl::Condition(this, &CallThreads::HasWork));
    --idle_;
    if (waiting_.empty()) return;
    const std::function<void()> call = std::move(waiting_.front());
    waiting_.pop_front();
    lock.Release();
    call();
  }
}

}  // namespace spectrad::client_internal
