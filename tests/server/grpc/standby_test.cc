#include "server/grpc/standby.h"

#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace spectrad {
namespace {

TEST(Standby, EveryTaskRunsOnceWhoeverBringsIt) {
  Standby standby(std::chrono::microseconds(50));
  std::vector<int> runs(3000);
  {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int first = 0; first < 3; ++first) {
      threads.emplace_back([&, first] {
        for (int i = first; i < runs.size(); i += 3) standby.Run([&runs, i] { ++runs[i]; });
      });
    }
  }
  EXPECT_EQ(runs, std::vector(runs.size(), 1));
}

// Where a task runs that comes just after another thread has run this many.
bool OtherThreadTakesItAfter(int tasks) {
  Standby standby(std::chrono::milliseconds(200));
  std::latch ran(tasks);
  std::thread other([&] {
    for (int i = 0; i < tasks; ++i) standby.Run([&] { ran.count_down(); });
  });
  ran.wait();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::thread::id runner;
  standby.Run([&] { runner = std::this_thread::get_id(); });
  other.join();
  return runner != std::this_thread::get_id();
}

TEST(Standby, OnlyAfterEnoughTasksInARowDoesTheirThreadTakeTheNext) {
  EXPECT_FALSE(OtherThreadTakesItAfter(Standby::kTasksInARow));
  bool taken = false;
  // Either thread may be held up at the wrong moment.
  for (int trial = 0; trial < 50 && !taken; ++trial) {
    taken = OtherThreadTakesItAfter(Standby::kTasksInARow + 1);
  }
  EXPECT_TRUE(taken);
}

}  // namespace
}  // namespace spectrad
