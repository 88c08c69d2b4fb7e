#include "kernels/threads/worker_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

namespace spectrad {

int AvailableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max<int>(1, std::thread::hardware_concurrency());
}

WorkerPool::WorkerPool(int threads) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    while (idle_.TakeOne() != nullptr) {
    }
  }
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::Post(absl::AnyInvocable<void()> task) {
  Parking::Wakeup wakeup;
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  wakeup = idle_.TakeOne();
}

void WorkerPool::ParallelFor(std::int64_t count, std::int64_t grain,
                             absl::FunctionRef<void(std::int64_t, std::int64_t)> body) {
  if (count <= grain) {
    if (count > 0) body(0, count);
    return;
  }
  struct Progress {
    std::atomic<std::int64_t> taken = 0;
    std::atomic<std::int64_t> done = 0;
  };
  const std::int64_t ranges = (count + grain - 1) / grain;
  // A worker that starts after the loop has ended finds no range, and so never calls `body`.
  const auto progress = std::make_shared<Progress>();
  const auto take_ranges = [=] {
    for (std::int64_t i = progress->taken++; i < ranges; i = progress->taken++) {
      body(i * grain, std::min(count, (i + 1) * grain));
      if (++progress->done == ranges) progress->done.notify_one();
    }
  };
  const std::int64_t workers = std::min<std::int64_t>(ranges - 1, threads_.size());
  for (std::int64_t i = 0; i < workers; ++i) Post(take_ranges);
  take_ranges();
  for (std::int64_t done = progress->done; done < ranges; done = progress->done) {
    progress->done.wait(done);
  }
}

void WorkerPool::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    while (!stopping_ && tasks_.empty()) idle_.Sleep(lock);
    if (tasks_.empty()) return;
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace spectrad
