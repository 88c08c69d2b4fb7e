#include "server/batching/scheduler.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"

namespace spectrad {
namespace {

using Dispatch = Scheduler::Dispatch;
using std::chrono::seconds;

// Batches hold up to 10 rows of a small program, and 4 rows pay for a second lane.
class SchedulerTest : public testing::Test {
 protected:
  static constexpr int kSmall = 10;
  static constexpr int kOtherSmall = 9;
  static constexpr int kLong = 1000;

  explicit SchedulerTest(int eager_lanes = 1)
      : scheduler_({.lanes = 3,
                    .long_lanes = 2,
                    .max_batch_bytes = 100,
                    .max_batch_cost = 100,
                    .eager_lanes = eager_lanes,
                    .launch_cost = 40,
                    .turn_cost = 200}) {}

  void Add(int row_bytes, std::int64_t rows, Caller caller = {}, int max_lanes = 8) {
    if (Scheduler::Queue* queue = AddUnplanned(row_bytes, rows, caller, max_lanes)) {
      scheduler_.SetPlans(*queue, Plans{});
    }
  }

  Scheduler::Queue* AddUnplanned(int row_bytes, std::int64_t rows, Caller caller = {},
                                 int max_lanes = 8) {
    auto queued = std::make_unique<Scheduler::QueuedJob>(
        Job{std::make_shared<Program>(Program{{row_bytes}, {}, {}, {}, /*cost=*/row_bytes})});
    queued->job.rows = rows;
    queued->job.caller = caller;
    queued->job.max_lanes = max_lanes;
    queued->submitted = now_;
    return scheduler_.Add(std::move(queued));
  }

  Dispatch Next() { return scheduler_.Next(now_).value_or(Dispatch{}); }
  void Finish(Dispatch dispatch, const absl::Status& status = {}) {
    for (Scheduler::Piece& piece : dispatch.pieces) piece.status = status;
    scheduler_.Finish(dispatch, now_);
  }

  // As "caller:first row+rows" for each piece.
  static std::string Pieces(const Dispatch& dispatch) {
    return absl::StrJoin(dispatch.pieces, " ", [](std::string* out, const Scheduler::Piece& piece) {
      absl::StrAppend(out, piece.queued->job.caller.id, ":", piece.job_row, "+", piece.rows);
    });
  }

  std::string RunNext() {
    const Dispatch dispatch = Next();
    std::string pieces = Pieces(dispatch);
    if (dispatch.rows > 0) Finish(dispatch);
    return pieces;
  }

  std::vector<absl::StatusCode> Ended() {
    std::vector<absl::StatusCode> codes;
    for (const auto& queued : scheduler_.TakeEnded())
      codes.push_back(queued->outcome.status.code());
    return codes;
  }

  void TearDown() override {
    while (!RunNext().empty()) continue;
    EXPECT_TRUE(scheduler_.empty());
  }

  Clock::time_point now_;
  Scheduler scheduler_;
};

TEST_F(SchedulerTest, ALoneJobRunsAtOnceAndOthersGatherBehindIt) {
  Add(kSmall, 1, {1});
  const Dispatch first = Next();
  EXPECT_EQ(Pieces(first), "1:0+1");
  Add(kSmall, 1, {2});
  Add(kSmall, 2, {3});
  EXPECT_FALSE(scheduler_.HasWork());
  Finish(first);
  EXPECT_EQ(RunNext(), "2:0+1 3:0+2");
}

TEST_F(SchedulerTest, ASecondLaneJoinsOnceEnoughWaits) {
  Add(kSmall, 1, {1});
  const Dispatch first = Next();
  Add(kSmall, 3, {2});
  EXPECT_FALSE(scheduler_.HasWork());
  Add(kSmall, 1, {3});
  EXPECT_EQ(RunNext(), "2:0+3 3:0+1");
  Finish(first);
}

class EagerSchedulerTest : public SchedulerTest {
 protected:
  EagerSchedulerTest() : SchedulerTest(/*eager_lanes=*/2) {}
};

TEST_F(EagerSchedulerTest, SeveralLanesTakeJobsAsTheyCome) {
  Add(kSmall, 1, {1});
  const Dispatch first = Next();
  Add(kSmall, 1, {2});
  const Dispatch second = Next();
  EXPECT_EQ(Pieces(second), "2:0+1");
  Add(kSmall, 1, {3});
  EXPECT_FALSE(scheduler_.HasWork());
  Finish(first);
  EXPECT_EQ(RunNext(), "3:0+1");
  Finish(second);
}

TEST_F(SchedulerTest, ASmallJobSharesNoBatchWithAJobThatIsCut) {
  Add(kSmall, 1, {1});
  Add(kSmall, 15, {2});
  Add(kSmall, 1, {3});
  EXPECT_EQ(RunNext(), "1:0+1 3:0+1");
  EXPECT_EQ(RunNext(), "2:0+10");
}

TEST_F(SchedulerTest, AnOddShapeDoesNotCloseABatch) {
  Add(kSmall, 1, {1});
  Add(kOtherSmall, 1, {2});
  Add(kSmall, 1, {3});
  EXPECT_EQ(RunNext(), "1:0+1 3:0+1");
  EXPECT_EQ(RunNext(), "2:0+1");
}

TEST_F(SchedulerTest, ALargeJobIsCutAcrossLanesAndEndsOnce) {
  Add(kSmall, 25, {1});
  const Dispatch a = Next(), b = Next(), c = Next();
  EXPECT_EQ(Pieces(a) + " " + Pieces(b) + " " + Pieces(c), "1:0+10 1:10+10 1:20+5");
  Finish(c);
  Finish(a);
  EXPECT_TRUE(Ended().empty());
  Finish(b);
  EXPECT_EQ(Ended(), std::vector{absl::StatusCode::kOk});
}

TEST_F(SchedulerTest, AQuietCallerGoesAheadOfAFlood) {
  for (int i = 0; i < 20; ++i) Add(kSmall, 10, {1});
  EXPECT_EQ(RunNext(), "1:0+10");
  Add(kOtherSmall, 1, {2});
  EXPECT_EQ(RunNext(), "2:0+1");
}

TEST_F(SchedulerTest, CallersWithOneJobAtATimeDoNotStarveALargeJob) {
  Add(kSmall, 50, {1});
  std::vector<int> batches(4);
  for (const std::uint64_t id : {2, 3}) Add(kOtherSmall, 11, {id});
  for (int i = 0; i < 100 && batches[1] < 5; ++i) {
    const std::uint64_t id = RunNext()[0] - '0';
    ++batches[id];
    if (id != 1) Add(kOtherSmall, 11, {id});
  }
  EXPECT_EQ(batches[1], 5);
  EXPECT_LE(batches[2], 7);
}

TEST_F(SchedulerTest, LargeJobsTakeTurnsByPiece) {
  Add(kSmall, 30, {1});
  Add(kSmall, 30, {2});
  for (const char* expected : {"1:0+10", "2:0+10", "1:10+10", "2:10+10"}) {
    EXPECT_EQ(RunNext(), expected);
  }
}

TEST_F(SchedulerTest, LongRowsLeaveALaneForSmallJobs) {
  Add(kLong, 5, {1});
  const Dispatch a = Next(), b = Next();
  EXPECT_FALSE(scheduler_.HasWork());
  Add(kSmall, 1, {2});
  EXPECT_EQ(RunNext(), "2:0+1");
  Finish(a);
  EXPECT_EQ(RunNext(), "1:2+1");
  Finish(b);
}

TEST_F(SchedulerTest, ANewcomersLongRowGoesBeforePausedRowsAndAFloodsWaitingOnes) {
  for (int i = 0; i < 6; ++i) Add(kLong * 1000, 1, {.id = 1});
  const Dispatch first = Next();
  const Dispatch second = Next();
  Add(kLong, 1, {.id = 2});
  EXPECT_FALSE(scheduler_.HasWork());
  scheduler_.Pause(first);
  EXPECT_EQ(scheduler_.busy_lanes(), 1);
  EXPECT_EQ(scheduler_.Resume(), nullptr);
  EXPECT_EQ(RunNext(), "2:0+1");
  for (int i = 0; i < 4; ++i) EXPECT_EQ(RunNext(), "1:0+1");
  EXPECT_TRUE(scheduler_.HasWork());
  EXPECT_EQ(scheduler_.Resume(), &first);
  Finish(first);
  Finish(second);
}

TEST_F(SchedulerTest, CallersShareTheLanesEvenlyHoweverManyLongRowsTheyHave) {
  std::deque<Dispatch> rows;
  for (const std::uint64_t caller : {1, 1, 1, 1, 1, 2}) Add(kLong, 1, {.id = caller});
  while (rows.size() < 6) scheduler_.Pause(rows.emplace_back(Next()));
  int turns_of_second = 0;
  for (int turn = 0; turn < 100; ++turn) {
    const Dispatch* row = scheduler_.Resume();
    ASSERT_NE(row, nullptr);
    turns_of_second += row->pieces[0].queued->job.caller.id == 2;
    scheduler_.Pause(*row);
  }
  EXPECT_NEAR(turns_of_second, 50, 5);
  while (const Dispatch* row = scheduler_.Resume()) Finish(*row);
}

TEST_F(SchedulerTest, ANewcomerWaitsForNoRoundOfOtherCallersLongRows) {
  std::deque<Dispatch> rows;
  for (std::uint64_t caller = 1; caller <= 39; ++caller) Add(kLong, 1, {.id = caller});
  while (rows.size() < 39) scheduler_.Pause(rows.emplace_back(Next()));
  for (int turn = 0; turn < 200; ++turn) scheduler_.Pause(*scheduler_.Resume());
  for (int newcomer = 0; newcomer < 5; ++newcomer) {
    Add(kLong + 1, 1, {.id = 99});
    int turns_before = 0;
    for (const Dispatch* row; (row = scheduler_.Resume()) != nullptr; ++turns_before) {
      scheduler_.Pause(*row);
    }
    EXPECT_LE(turns_before, 1);
    EXPECT_EQ(RunNext(), "99:0+1");
    for (int turn = 0; turn < 7; ++turn) scheduler_.Pause(*scheduler_.Resume());
  }
  while (const Dispatch* row = scheduler_.Resume()) Finish(*row);
}

TEST_F(SchedulerTest, AJobStaysWithinItsLanes) {
  Add(kLong, 2, {1}, 1);
  const Dispatch first = Next();
  EXPECT_FALSE(scheduler_.HasWork());
  Finish(first);
  EXPECT_EQ(RunNext(), "1:1+1");
}

TEST_F(SchedulerTest, CancelledAndExpiredJobsAreDroppedWithoutHarmToTheirBatch) {
  const std::atomic<bool> cancelled = true;
  Add(kSmall, 1, {.id = 1, .cancelled = &cancelled});
  Add(kSmall, 1, {.id = 2, .deadline = now_ + seconds(1)});
  Add(kSmall, 1, {.id = 3, .deadline = now_ + seconds(3)});
  now_ += seconds(2);
  EXPECT_EQ(RunNext(), "3:0+1");
  using enum absl::StatusCode;
  EXPECT_EQ(Ended(), (std::vector{kCancelled, kDeadlineExceeded, kOk}));
}

TEST_F(SchedulerTest, ABacklogDropsJobsThatWouldBeAnsweredTooLate) {
  Add(kSmall, 10, {.id = 1, .deadline = now_ + seconds(10)});
  Add(kSmall, 10, {.id = 2, .deadline = now_ + seconds(100)});
  now_ += seconds(9);
  EXPECT_EQ(RunNext(), "2:0+10");
  using enum absl::StatusCode;
  EXPECT_EQ(Ended(), (std::vector{kUnavailable, kOk}));
}

TEST_F(SchedulerTest, AFailedPieceEndsItsJobAfterTheOtherPieces) {
  Add(kSmall, 100, {1});
  const Dispatch a = Next(), b = Next();
  Finish(a, absl::InternalError("fault"));
  EXPECT_EQ(RunNext(), "");
  EXPECT_TRUE(Ended().empty());
  Finish(b);
  EXPECT_EQ(Ended(), std::vector{absl::StatusCode::kInternal});
}

TEST_F(SchedulerTest, PlanningHoldsUpAndFailsOnlyItsOwnQueue) {
  Scheduler::Queue* queue = AddUnplanned(kSmall, 1, {1});
  EXPECT_EQ(AddUnplanned(kSmall, 1, {2}), nullptr);
  Add(kOtherSmall, 1, {3});
  EXPECT_EQ(RunNext(), "3:0+1");
  scheduler_.SetPlans(*queue, absl::UnavailableError("no memory"));
  using enum absl::StatusCode;
  EXPECT_EQ(Ended(), (std::vector{kOk, kUnavailable, kUnavailable}));
}

TEST_F(SchedulerTest, PlansAreWantedOnlyWhileSomebodyWaitsForThem) {
  Scheduler::Queue* queue = AddUnplanned(kSmall, 1, {.deadline = now_ + seconds(1)});
  AddUnplanned(kSmall, 1, {.deadline = now_ + seconds(3)});
  EXPECT_TRUE(scheduler_.StillWanted(*queue, now_ + seconds(2)));
  EXPECT_FALSE(scheduler_.StillWanted(*queue, now_ + seconds(4)));
  EXPECT_EQ(Ended(), std::vector(2, absl::StatusCode::kDeadlineExceeded));
}

TEST_F(SchedulerTest, ReportsTimesAndBatchSize) {
  Add(kSmall, 1);
  Add(kSmall, 1);
  now_ += seconds(2);
  const Dispatch dispatch = Next();
  now_ += seconds(5);
  Finish(dispatch);
  const Outcome outcome = scheduler_.TakeEnded()[0]->outcome;
  EXPECT_EQ(outcome.batch_jobs, 2);
  EXPECT_EQ(outcome.queued, seconds(2));
  EXPECT_EQ(outcome.computed, seconds(5));
}

}  // namespace
}  // namespace spectrad
