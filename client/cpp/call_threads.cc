#include "client/cpp/call_threads.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "kernels/tensor/sizes.h"

namespace spectrad::client_internal {
namespace {

// Below this, waking other threads costs more than they save.
constexpr std::int64_t kParallelCopyBytes = 4 << 20;
constexpr std::int64_t kCopyChunkBytes = 1 << 20;

// A thread that comes after the loop has ended finds no index, and so never calls `body`.
struct Loop {
  void Work() {
    const Lock lock(mutex);
    while (next < count) {
      const std::int64_t index = next++;
      ++running;
      mutex.unlock();
      const bool go_on = body(index);
      mutex.lock();
      --running;
      if (!go_on) next = count;
    }
    if (running == 0) ended.notify_one();
  }

  const std::int64_t count;
  const absl::FunctionRef<bool(std::int64_t)> body;
  Mutex mutex = {};
  std::condition_variable_any ended = {};
  std::int64_t next ABSL_GUARDED_BY(mutex) = 0;
  int running ABSL_GUARDED_BY(mutex) = 0;
};

}  // namespace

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
  if (std::ssize(waiting_) > idle_ && threads_.size() < max_threads_) {
    threads_.emplace_back(&CallThreads::Serve, this);
  }
}

void CallThreads::ForEach(std::int64_t count, int at_once,
                          absl::FunctionRef<bool(std::int64_t)> body) {
  const std::shared_ptr<Loop> loop(new Loop{count, body});
  for (int i = 1; i < std::min<std::int64_t>(count, at_once); ++i) Start([loop] { loop->Work(); });
  loop->Work();
  const Lock lock(loop->mutex);
  while (loop->running > 0) loop->ended.wait(loop->mutex);
}

void CallThreads::Copy(std::span<const std::byte> from, std::byte* to) {
  const std::int64_t size = from.size();
  if (size < kParallelCopyBytes) {
    std::ranges::copy(from, to);
    return;
  }
  ForEach(CeilDiv(size, kCopyChunkBytes), max_threads_ + 1, [&](std::int64_t chunk) {
    const std::int64_t start = chunk * kCopyChunkBytes;
    std::ranges::copy(from.subspan(start, std::min(kCopyChunkBytes, size - start)), to + start);
    return true;
  });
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
