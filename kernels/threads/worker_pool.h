#ifndef SPECTRAD_KERNELS_THREADS_WORKER_POOL_H_
#define SPECTRAD_KERNELS_THREADS_WORKER_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "kernels/threads/mutex.h"
#include "kernels/threads/sleeping_threads.h"

namespace spectrad {

// The cores that this process may run on.
int AvailableCores();

// A fixed set of threads that run tasks in the order given. Thread-safe.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);

  // Waits for every task that was posted.
  ~WorkerPool();

  void Post(absl::AnyInvocable<void()> task) ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls `body(begin, end)` on ranges of `grain` indices that cover [0, count), and returns when
  // all are done. The caller takes ranges too and never waits for a worker to become free, so
  // calls may nest, and a busy pool only makes the loop serial. Loops share the workers evenly.
  //
  // Each thread asks `proceed()` before a range, and leaves that out if the answer is no. The
  // caller also asks it a hundred times a second while it waits for the others.
  void ParallelFor(
      std::int64_t count, std::int64_t grain,
      absl::FunctionRef<void(std::int64_t, std::int64_t)> body,
      absl::FunctionRef<bool()> proceed = [] { return true; }) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Loop;

  void Work() ABSL_LOCKS_EXCLUDED(mutex_);
  // Takes ranges of the loop, until they end or another task waits.
  void Help(const std::shared_ptr<Loop>& loop) ABSL_LOCKS_EXCLUDED(mutex_);

  Mutex mutex_;
  SleepingThreads idle_ ABSL_GUARDED_BY(mutex_);
  std::deque<absl::AnyInvocable<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  // The size of `tasks_`, to be read without the lock.
  std::atomic<std::size_t> waiting_ = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_WORKER_POOL_H_
