// The threads that work on one batch, and their way to stop early.
//
// Every loop that can last more than a few hundredths of a second goes through ParallelFor() or
// InSteps(), or calls Proceed() itself. Once the batch is abandoned or memory has run out, those
// loops end early and leave their results undefined, and status() says why. So a primitive need not
// return an error, but must not use such results as indices.
//
//   workers.ParallelFor(runs, grain, [&](std::int64_t begin, std::int64_t end) { ... });
//   return workers.status();

#ifndef SPECTRAD_KERNELS_CPU_WORKERS_H_
#define SPECTRAD_KERNELS_CPU_WORKERS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/cpu/aligned_bytes.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cpu {

// Make it on the lane's thread. Thread-safe.
class Workers {
 public:
  // The elements of a step: some milliseconds of the slowest serial loop.
  static constexpr std::int64_t kStep = 1 << 17;

  // Without a batch, only a lack of memory stops the work.
  explicit Workers(WorkerPool& pool, Batch* batch = nullptr) : pool_(pool), batch_(batch) {}

  // Whether to go on. On the lane's thread, it first waits if other long rows should have a turn.
  bool Proceed();

  // As WorkerPool::ParallelFor().
  void ParallelFor(std::int64_t count, std::int64_t grain,
                   absl::FunctionRef<void(std::int64_t, std::int64_t)> body) {
    pool_.ParallelFor(count, grain, body, [this] { return Proceed(); });
  }

  // Calls `body(begin, end)` on this thread, for consecutive ranges that cover [0, count). Returns
  // false if it left some out.
  template <typename Body>
  [[gnu::always_inline]] bool InSteps(std::int64_t count, Body body) {
    for (std::int64_t begin = 0; begin < count; begin += kStep) {
      if (count > kStep && !Proceed()) return false;
      body(begin, std::min(count, begin + kStep));
    }
    return true;
  }

  // The same, but calls `body(i)` for each index.
  template <typename Body>
  [[gnu::always_inline]] bool ForEach(std::int64_t count, Body body) {
    return InSteps(count, [&](std::int64_t i, std::int64_t end) {
      for (; i < end; ++i) body(i);
    });
  }

  // Null, which stops the work, if the memory is not there.
  AlignedBytes Allocate(std::int64_t bytes);

  absl::Status status() const;

 private:
  WorkerPool& pool_;
  Batch* const batch_;
  const std::thread::id lane_thread_ = std::this_thread::get_id();
  std::atomic<bool> abandoned_ = false;
  // The size of an allocation that failed, or -1.
  std::atomic<std::int64_t> missing_bytes_ = -1;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_WORKERS_H_
