#include <atomic>
#include <latch>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/threads/burst.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace {

TEST(WorkerPool, RunsEveryTaskBeforeItIsDestroyed) {
  std::atomic<int> runs = 0;
  {
    WorkerPool pool(2);
    for (int i = 0; i < 100; ++i) pool.Post([&] { ++runs; });
  }
  EXPECT_EQ(runs, 100);
}

TEST(WorkerPool, NestedLoopsVisitEachIndexOnce) {
  WorkerPool pool(3);
  std::vector<int> visits(10 * 101);
  pool.ParallelFor(10, 1, [&](std::int64_t outer, std::int64_t /*end*/) {
    pool.ParallelFor(101, 7, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) ++visits[outer * 101 + i];
    });
  });
  EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
}

TEST(WorkerPool, LoopDoesNotWaitForBusyWorkers) {
  std::latch loop_done(1);
  WorkerPool pool(1);
  pool.Post([&] { loop_done.wait(); });
  std::int64_t visited = 0;
  pool.ParallelFor(50, 4, [&](std::int64_t begin, std::int64_t end) { visited += end - begin; });
  loop_done.count_down();
  EXPECT_EQ(visited, 50);
}

TEST(Burst, RunsEarlierStagesFirstWhenTheOutermostEnds) {
  std::string order;
  {
    const Burst outer;
    {
      const Burst inner;
      Burst::Defer(Burst::kSending, [&] { order += "send "; });
      Burst::Defer(Burst::kWork, [&] {
        order += "work ";
        Burst::Defer(Burst::kCallbacks, [&] { order += "answer "; });
      });
      Burst::Defer(Burst::kCallbacks, [&] { order += "read "; });
    }
    EXPECT_EQ(order, "");
  }
  EXPECT_EQ(order, "read work answer send ");
  EXPECT_FALSE(Burst::IsOpen());
}

}  // namespace
}  // namespace spectrad
