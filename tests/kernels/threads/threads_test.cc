#include <algorithm>
#include <atomic>
#include <cstdint>
#include <latch>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/threads/burst.h"
#include "kernels/threads/recycler.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad {
namespace {

TEST(Recycler, BlocksOfAnySizeStayApartAndMayGoBackOnAnyThread) {
  std::minstd_rand random(1);
  for (int round = 0; round < 4; ++round) {
    std::vector<std::string_view> blocks;
    for (int i = 0; i < 250; ++i) {
      const std::size_t bytes = random() % 20000;
      auto* block = static_cast<char*>(TakeRecycled(bytes));
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignof(std::max_align_t), 0);
      std::fill_n(block, bytes, static_cast<char>(i));
      blocks.emplace_back(block, bytes);
    }
    const auto give = [&] {
      for (int i = 0; i < blocks.size(); ++i) {
        EXPECT_EQ(blocks[i].find_first_not_of(static_cast<char>(i)), std::string_view::npos);
        GiveRecycled(const_cast<char*>(blocks[i].data()));
      }
    };
    round == 2 ? std::thread(give).join() : give();
  }
}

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
