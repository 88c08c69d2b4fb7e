#include "kernels/threads/worker_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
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
    const Lock lock(mutex_);
    stopping_ = true;
    while (idle_.TakeOne() != nullptr) {
    }
  }
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::Post(absl::AnyInvocable<void()> task) {
  SleepingThreads::Wakeup wakeup;
  const Lock lock(mutex_);
  tasks_.push_back(std::move(task));
  waiting_ = tasks_.size();
  wakeup = idle_.TakeOne();
}

// A worker that comes after the loop has ended finds no range, and so never calls the functions.
struct WorkerPool::Loop {
  // Returns false if there was none left.
  bool RunOneRange() {
    const std::int64_t i = taken++;
    if (i >= ranges) return false;
    std::int64_t finished = 1;
    if (proceed()) {
      body(i * grain, std::min(count, (i + 1) * grain));
    } else {
      finished += std::max<std::int64_t>(0, ranges - taken.exchange(ranges));
    }
    if (done.fetch_add(finished) + finished == ranges) {
      const std::lock_guard lock(mutex);
      ended.notify_one();
    }
    return true;
  }

  const std::int64_t count;
  const std::int64_t grain;
  const std::int64_t ranges;
  const absl::FunctionRef<void(std::int64_t, std::int64_t)> body;
  const absl::FunctionRef<bool()> proceed;
  std::atomic<std::int64_t> taken = 0;
  std::atomic<std::int64_t> done = 0;
  std::mutex mutex = {};
  std::condition_variable ended = {};
};

void WorkerPool::ParallelFor(std::int64_t count, std::int64_t grain,
                             absl::FunctionRef<void(std::int64_t, std::int64_t)> body,
                             absl::FunctionRef<bool()> proceed) {
  if (count <= grain) {
    if (count > 0 && proceed()) body(0, count);
    return;
  }
  const std::shared_ptr<Loop> loop(
      new Loop{count, grain, (count + grain - 1) / grain, body, proceed});
  const std::int64_t workers = std::min<std::int64_t>(loop->ranges - 1, threads_.size());
  for (std::int64_t i = 0; i < workers; ++i) Post([this, loop] { Help(loop); });
  while (loop->RunOneRange()) {
  }
  const auto has_ended = [&] { return loop->done == loop->ranges; };
  // The others' last ranges often end sooner than a sleeping thread would wake.
  for (int spins = 0; spins < 1000 && !has_ended(); ++spins) Pause();
  while (true) {
    if (std::unique_lock lock(loop->mutex);
        loop->ended.wait_for(lock, std::chrono::milliseconds(10), has_ended)) {
      return;
    }
    proceed();
  }
}

void WorkerPool::Help(const std::shared_ptr<Loop>& loop) {
  while (loop->RunOneRange()) {
    if (waiting_ > 0) return Post([this, loop] { Help(loop); });
  }
}

void WorkerPool::Work() {
  while (true) {
    Lock lock(mutex_);
    while (!stopping_ && tasks_.empty()) idle_.Sleep(mutex_);
    if (tasks_.empty()) return;
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    waiting_ = tasks_.size();
    lock.Release();
    task();
  }
}

}  // namespace spectrad
