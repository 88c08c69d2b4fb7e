#include <atomic>
#include <cstdint>
#include <latch>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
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

TEST(WorkerPool, ALoopLeavesOutTheRangesAfterARefusal) {
  WorkerPool pool(2);
  std::atomic<int> ranges = 0;
  pool.ParallelFor(
      1'000'000, 1, [&](std::int64_t, std::int64_t) { ++ranges; }, [&] { return ranges < 10; });
  EXPECT_GE(ranges, 10);
  EXPECT_LE(ranges, 12);
}

TEST(WorkerPool, ALongLoopLetsOtherTasksHaveItsWorkers) {
  std::atomic<bool> other_ran = false;
  WorkerPool pool(1);
  const std::thread::id caller = std::this_thread::get_id();
  const auto post_from_worker = [&](std::int64_t, std::int64_t) {
    if (std::this_thread::get_id() != caller) pool.Post([&] { other_ran = true; });
  };
  pool.ParallelFor(std::int64_t{1} << 60, 1, post_from_worker, [&] { return !other_ran; });
  EXPECT_TRUE(other_ran);
}

}  // namespace
}  // namespace spectrad
