// Dispatch over several devices.

#include <atomic>
#include <deque>
#include <future>
#include <latch>
#include <memory>
#include <optional>
#include <semaphore>
#include <vector>

#include "gtest/gtest.h"
#include "server/batching/batcher.h"
#include "server/batching/scheduler.h"
#include "tests/kernels/fake_backend.h"

namespace spectrad {
namespace {

// A row of 10 bytes fills a batch, and one of 11 is a long row.
Job JobOf(std::int64_t points, std::int64_t rows = 1, std::int64_t row_bytes = 10) {
  return {std::make_shared<Program>(Program{
              {row_bytes}, {}, {}, {Transform{.plan = {.lengths = {1, 1, points}}}}, /*cost=*/10}),
          rows};
}

constexpr Backend::BatchLimits kTwoLanes = {
    .lanes = 2, .long_lanes = 1, .max_batch_bytes = 10, .max_batch_cost = 10};

class TwoDevices : public testing::Test {
 protected:
  Scheduler::Queue& Add(Job job, const std::vector<int>& warm_on) {
    Scheduler::Queue& queue =
        *scheduler_.Add(std::make_unique<Scheduler::QueuedJob>(std::move(job)));
    for (const int device : warm_on) scheduler_.SetPlans(queue, Plans{}, device);
    return queue;
  }

  // The devices of all the batches that can start now.
  std::vector<int> StartAll() {
    std::vector<int> devices;
    while (std::optional<Scheduler::Dispatch> dispatch = scheduler_.Next({})) {
      devices.push_back(dispatch->device);
      if (dispatch->spread_to) asked_.emplace_back(dispatch->queue, *dispatch->spread_to);
      running_.push_back(*std::move(dispatch));
    }
    return devices;
  }

  void FinishAll() {
    for (const Scheduler::Dispatch& dispatch : std::exchange(running_, {})) {
      scheduler_.Finish(dispatch, {});
    }
  }

  void TearDown() override {
    do {
      FinishAll();
      for (const auto& [queue, device] : std::exchange(asked_, {})) {
        scheduler_.SetPlans(*queue, Plans{}, device);
      }
    } while (!StartAll().empty());
    EXPECT_TRUE(scheduler_.empty());
    for (const auto& queued : scheduler_.TakeEnded()) EXPECT_TRUE(queued->outcome.status.ok());
  }

  Scheduler scheduler_{kTwoLanes, 2};
  std::vector<Scheduler::Dispatch> running_;
  std::vector<std::pair<Scheduler::Queue*, int>> asked_;
};

TEST_F(TwoDevices, ALoneJobGoesWhereItsPlanIsWarmAndWarmsNoOther) {
  Add(JobOf(8), {1});
  EXPECT_EQ(StartAll(), std::vector{1});
  EXPECT_TRUE(asked_.empty());
}

TEST_F(TwoDevices, TheLeastBusyWarmDeviceIsNextUntilAllLanesAreTaken) {
  Add(JobOf(8, 5), {0, 1});
  EXPECT_EQ(StartAll(), (std::vector{0, 1, 0, 1}));
  EXPECT_EQ(scheduler_.busy_lanes(), 4);
}

TEST_F(TwoDevices, ABacklogWarmsTheOtherDeviceOnceAndThenUsesIt) {
  Scheduler::Queue& queue = Add(JobOf(8, 9), {0});
  EXPECT_EQ(StartAll(), (std::vector{0, 0}));
  EXPECT_EQ(std::exchange(asked_, {}), (std::vector{std::pair{&queue, 1}}));
  scheduler_.SetPlans(queue, Plans{}, 1);
  EXPECT_EQ(StartAll(), (std::vector{1, 1}));
}

TEST_F(TwoDevices, AQueueWhoseDeviceIsFullHoldsUpNoOther) {
  Add(JobOf(8, 9), {0});
  EXPECT_EQ(StartAll(), (std::vector{0, 0}));
  Add(JobOf(16, 3), {1});
  EXPECT_EQ(StartAll(), (std::vector{1, 1}));
}

TEST_F(TwoDevices, AFailureToWarmAnotherDeviceFailsNoJobAndIsNotRepeated) {
  Scheduler::Queue& queue = Add(JobOf(8, 9), {0});
  StartAll();
  asked_.clear();
  scheduler_.SetPlans(queue, absl::InternalError("no plan"), 1);
  FinishAll();
  EXPECT_EQ(StartAll(), (std::vector{0, 0}));
  EXPECT_TRUE(asked_.empty());
}

TEST_F(TwoDevices, LongRowsLeaveALaneOnEachDevice) {
  Add(JobOf(8, 9, 11), {0, 1});
  EXPECT_EQ(StartAll(), (std::vector{0, 1}));
}

TEST_F(TwoDevices, NewPlansGoToTheLessBusyDeviceOrElseTakeTurns) {
  const auto plan = [&](std::int64_t points) {
    Scheduler::Queue& queue = Add(JobOf(points), {});
    return asked_.emplace_back(&queue, scheduler_.StartPlanning(queue)).second;
  };
  const int first = plan(1);
  EXPECT_EQ(plan(2), 1 - first);
  Add(JobOf(8), {0});
  StartAll();
  EXPECT_EQ(plan(3), 1);
  EXPECT_EQ(plan(4), 1);
}

TEST(BatcherOnDevices, ALoadFillsTheLanesOfEveryDeviceEachWithItsOwnPlan) {
  std::deque<FakeBackend> backends(3);
  std::latch all_running(6);
  std::vector<Backend*> lent;
  for (FakeBackend& backend : backends) {
    backend.limits = kTwoLanes;
    backend.run = [&](const Program&, Batch&) {
      all_running.arrive_and_wait();
      return absl::OkStatus();
    };
    lent.push_back(&backend);
  }
  std::promise<Outcome> done;
  const std::unique_ptr<Batcher> batcher = Batcher::Create(lent, {}).value();
  Job job = JobOf(8, 6);
  job.done = [&](const Outcome& outcome) { done.set_value(outcome); };
  batcher->Submit(std::move(job));
  EXPECT_TRUE(done.get_future().get().status.ok());
  for (const FakeBackend& backend : backends) EXPECT_EQ(backend.plans_built, 1);
  EXPECT_EQ(batcher->lanes(), 6);
  EXPECT_EQ(batcher->devices().plan_counts().misses, 3);
}

TEST(BatcherOnDevices, AJobReturnsToItsWarmDeviceAndSaysWhichThatIs) {
  std::deque<FakeBackend> backends(2);
  std::atomic<int> ran_on = -1;
  for (int i = 0; i < 2; ++i) {
    backends[i].run = [&, i](const Program&, Batch&) {
      ran_on = i;
      return absl::OkStatus();
    };
  }
  std::binary_semaphore done(0);
  const std::unique_ptr<Batcher> batcher =
      Batcher::Create({&backends.front(), &backends.back()}, {}).value();
  for (int i = 0; i < 20; ++i) {
    Job job = JobOf(8 + i % 4);
    job.done = [&](const Outcome& outcome) {
      EXPECT_EQ(outcome.device, ran_on);
      done.release();
    };
    batcher->Submit(std::move(job));
    done.acquire();
  }
  for (const FakeBackend& backend : backends) EXPECT_EQ(backend.plans_built, 2);
}

}  // namespace
}  // namespace spectrad
