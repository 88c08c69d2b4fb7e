#include "server/batching/batcher.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "tests/kernels/fake_backend.h"

namespace spectrad {
namespace {

// A job whose output should be its input.
struct Copy final : Source, Sink {
  void Read(std::int64_t offset, absl::Span<std::byte> to) const override {
    std::copy_n(input.begin() + offset, to.size(), to.begin());
  }
  void Write(std::int64_t offset, absl::Span<const std::byte> from) override {
    std::ranges::copy(from, output.begin() + offset);
  }

  std::future<Outcome> Submit(Batcher& batcher, std::int64_t rows, std::int64_t row_bytes,
                              std::uint64_t seed, std::int64_t points = 0) {
    std::future<Outcome> outcome = done.get_future();
    batcher.Submit(MakeJob(rows, row_bytes, seed, points));
    return outcome;
  }

  // With `points`, the job needs a plan.
  Job MakeJob(std::int64_t rows, std::int64_t row_bytes, std::uint64_t seed,
              std::int64_t points = 0) {
    std::minstd_rand random(seed + 1);
    input.resize(rows * row_bytes);
    for (std::byte& byte : input) byte = static_cast<std::byte>(random());
    output.resize(input.size());
    Program program = {{row_bytes}, {{0, row_bytes}}, {{0, row_bytes}}, {}, row_bytes};
    if (points > 0) program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, points}}});
    Job job = {std::make_shared<Program>(std::move(program)), rows, {this}, {this}};
    job.caller.id = seed % 3;
    job.done = [this](const Outcome& outcome) { done.set_value(outcome); };
    return job;
  }

  std::vector<std::byte> input;
  std::vector<std::byte> output;
  // Throws if it is set twice.
  std::promise<Outcome> done;
};

// In two parts that split a row, as a lane with small staging would.
absl::Status Echo(const Program& program, Batch& batch) {
  std::vector<std::byte> bytes(program.inputs[0].bytes * batch.rows());
  const std::int64_t split = bytes.size() / 3;
  batch.Read(0, 0, absl::MakeSpan(bytes).first(split));
  batch.Read(0, split, absl::MakeSpan(bytes).subspan(split));
  batch.Write(0, 0, bytes);
  return absl::OkStatus();
}

TEST(Batcher, EveryJobGetsItsOwnRowsExactlyOnce) {
  FakeBackend backend;
  backend.limits.brief_cost = 5000;
  backend.limits.batches_together = 3;
  backend.run = Echo;
  std::deque<Copy> copies(400);
  {
    const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
    std::vector<std::jthread> callers;
    callers.reserve(4);
    for (int caller = 0; caller < 4; ++caller) {
      callers.emplace_back([&, caller] {
        for (int i = caller; i < copies.size(); i += 4) {
          const std::int64_t row_bytes = i % 101 == 0 ? 1'500'000 : 1000 + i % 3;
          std::vector<Job> jobs;
          jobs.push_back(copies[i].MakeJob(i % 50 == 7 ? 3000 : 1 + i % 3, row_bytes, i, i % 5));
          i % 7 < 4 ? batcher->RunHere(std::move(jobs)) : batcher->Submit(std::move(jobs[0]));
        }
      });
    }
  }
  for (const Copy& copy : copies) ASSERT_TRUE(copy.output == copy.input);
}

TEST(Batcher, JobsThatArriveDuringARunShareTheNext) {
  FakeBackend backend;
  std::latch started(1);
  std::latch release(1);
  backend.run = [&](const Program& program, Batch& batch) {
    if (batch.rows() == 1) {
      started.count_down();
      release.wait();
    }
    return Echo(program, batch);
  };
  std::deque<Copy> copies(21);
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  std::vector<std::future<Outcome>> outcomes;
  for (Copy& copy : copies) {
    outcomes.push_back(copy.Submit(*batcher, 1, 16, outcomes.size()));
    started.wait();
  }
  release.count_down();
  for (int i = 0; i < copies.size(); ++i) EXPECT_EQ(outcomes[i].get().batch_jobs, i == 0 ? 1 : 20);
}

TEST(Batcher, LongRowsTakeTurnsOnTheLanesThatTheyMayUse) {
  constexpr int kRows = 5;
  FakeBackend backend;
  backend.limits.turn_cost = 1000;
  std::atomic<int> started = 0;
  std::atomic<int> running = 0;
  // No row ends before all have started.
  backend.run = [&](const Program& program, Batch& batch) {
    for (++started; started < kRows; batch.AwaitTurn()) {
      EXPECT_EQ(++running, 1);
      while (!batch.TurnIsOver()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      --running;
    }
    return Echo(program, batch);
  };
  std::deque<Copy> copies(kRows);
  {
    const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
    for (int i = 0; i < kRows; ++i) copies[i].Submit(*batcher, 1, 1'500'000, i);
  }
  for (const Copy& copy : copies) EXPECT_TRUE(copy.output == copy.input);
}

TEST(Batcher, LanesServeOthersWhileAPlanIsBuilt) {
  FakeBackend backend;
  backend.limits.lanes = 1;
  backend.run = Echo;
  std::latch release(1);
  backend.plan = [&](const PlanKey& key) {
    if (key.points() != 13) return absl::OkStatus();
    release.wait();
    return absl::InternalError("no plan");
  };
  Copy slow, quick;
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  std::future<Outcome> failed = slow.Submit(*batcher, 1, 16, 1, 13);
  EXPECT_TRUE(quick.Submit(*batcher, 1, 16, 2, 8).get().status.ok());
  release.count_down();
  EXPECT_EQ(failed.get().status.message(), "no plan");
}

TEST(Batcher, RunHereGivesBriefJobsOneBatchOnTheCallersThread) {
  FakeBackend backend;
  backend.limits.brief_cost = 1000;
  const std::thread::id submitter = std::this_thread::get_id();
  std::atomic<int> borrowed_batches = 0;
  backend.run = [&](const Program& program, Batch& batch) {
    borrowed_batches += std::this_thread::get_id() == submitter && batch.rows() == 5;
    return Echo(program, batch);
  };
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  // A driver that is still awake may take the jobs first.
  for (int trial = 0; trial < 1000 && borrowed_batches == 0; ++trial) {
    std::deque<Copy> copies(5);
    std::vector<std::future<Outcome>> outcomes;
    std::vector<Job> jobs;
    for (Copy& copy : copies) {
      outcomes.push_back(copy.done.get_future());
      jobs.push_back(copy.MakeJob(1, 16, trial));
    }
    batcher->RunHere(std::move(jobs));
    for (std::future<Outcome>& outcome : outcomes) ASSERT_TRUE(outcome.get().status.ok());
  }
  EXPECT_EQ(borrowed_batches, 1);
}

TEST(Batcher, AnAnswerDoesNotWaitForTheNextBatch) {
  FakeBackend backend;
  backend.limits.brief_cost = 1000;
  Copy first, second;
  const std::future<Outcome> first_outcome = first.done.get_future();
  std::future<Outcome> second_outcome = second.done.get_future();
  backend.run = [&](const Program& program, Batch& batch) {
    if (program.inputs[0].bytes == 32) {
      EXPECT_EQ(first_outcome.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    }
    return Echo(program, batch);
  };
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  std::vector<Job> jobs;
  jobs.push_back(first.MakeJob(1, 16, /*seed=*/0));
  jobs.push_back(second.MakeJob(1, 32, /*seed=*/0));
  batcher->RunHere(std::move(jobs));
  EXPECT_TRUE(second_outcome.get().status.ok());
}

TEST(Batcher, ALaneLearnsWhereEachPieceOfAPinnedInputLies) {
  struct Pinned final : Source {
    void Read(std::int64_t, absl::Span<std::byte>) const override { ADD_FAILURE(); }
    Place PlaceFor(Backend&, std::int64_t offset) const override {
      return {Location::kPinned, bytes.subspan(offset)};
    }
    absl::Span<std::byte> bytes;
  };
  FakeBackend backend;
  backend.run = [](const Program& program, Batch& batch) {
    for (std::int64_t at = 0; at < program.inputs[0].bytes * batch.rows();) {
      const absl::Span<std::byte> part = batch.InputPlace(0, at).bytes.subspan(0, 700);
      EXPECT_EQ(batch.OutputPlace(0, at).location, Location::kPageable);
      batch.Write(0, at, part);
      at += part.size();
    }
    return absl::OkStatus();
  };
  Copy copy;
  Pinned pinned;
  // It is cut into three batches.
  Job job = copy.MakeJob(2500, 1000, 1);
  pinned.bytes = absl::MakeSpan(copy.input);
  job.inputs = {&pinned};
  Batcher::Create({&backend}, {}).value()->Submit(std::move(job));
  EXPECT_TRUE(copy.output == copy.input);
}

TEST(Batcher, AJobThatFailsItsBatchFailsAlone) {
  FakeBackend backend;
  backend.limits.lanes = 1;
  std::latch planned(1);
  backend.plan = [&](const PlanKey&) {
    planned.wait();
    return absl::OkStatus();
  };
  // Only the second job has three rows, and only it and the whole batch have more than one.
  backend.run = [](const Program& program, Batch& batch) {
    return batch.rows() > 1 ? absl::InternalError("fault") : Echo(program, batch);
  };
  std::deque<Copy> copies(3);
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(3);
  for (int i = 0; i < 3; ++i)
    outcomes.push_back(copies[i].Submit(*batcher, i == 1 ? 3 : 1, 16, i, 8));
  planned.count_down();
  for (int i = 0; i < 3; ++i) {
    const Outcome outcome = outcomes[i].get();
    EXPECT_EQ(outcome.batch_jobs, 3);
    EXPECT_EQ(outcome.status.ok(), i != 1);
    EXPECT_EQ(copies[i].output == copies[i].input, i != 1);
  }
}

TEST(Batcher, BriefBatchesOfDifferentProgramsShareALaneAndFailAlone) {
  FakeBackend backend;
  backend.limits.lanes = 1;
  backend.limits.brief_cost = 100;
  backend.limits.batches_together = 4;
  std::latch started(1);
  std::latch release(1);
  std::vector<std::int64_t> ran;
  backend.run = [&](const Program& program, Batch& batch) {
    if (ran.emplace_back(program.cost) == 1) {
      started.count_down();
      release.wait();
    }
    return program.cost == 11 ? absl::InternalError("fault") : Echo(program, batch);
  };
  const std::vector<int> sizes = {1, 10, 11, 12, 13, 14, 90};
  std::deque<Copy> copies(sizes.size());
  const std::unique_ptr<Batcher> batcher = Batcher::Create({&backend}, {}).value();
  std::vector<std::future<Outcome>> outcomes;
  for (int i = 0; i < sizes.size(); ++i) {
    outcomes.push_back(copies[i].Submit(*batcher, 1, sizes[i], 0));
    started.wait();
  }
  release.count_down();
  for (int i = 0; i < sizes.size(); ++i) {
    EXPECT_EQ(outcomes[i].get().status.ok(), sizes[i] != 11);
    EXPECT_EQ(copies[i].output == copies[i].input, sizes[i] != 11);
  }
  // Four went together, as far as the fault, and then one by one. The last two are too much for
  // one.
  EXPECT_EQ(ran, (std::vector<std::int64_t>{1, 10, 11, 10, 11, 12, 13, 14, 90}));
}

TEST(Batcher, ALostDeviceIsReportedOnceAndRunsNothingMore) {
  FakeBackend backend;
  backend.health = absl::InternalError("illegal address");
  backend.run = [&](const Program&, Batch&) { return backend.health; };
  std::atomic<int> reports = 0;
  Copy first, second;
  const std::unique_ptr<Batcher> batcher =
      Batcher::Create({&backend}, {.on_device_lost = [&](const absl::Status&) { ++reports; }})
          .value();
  EXPECT_TRUE(absl::IsInternal(first.Submit(*batcher, 1, 16, 1).get().status));
  EXPECT_TRUE(absl::IsUnavailable(second.Submit(*batcher, 1, 16, 2).get().status));
  EXPECT_EQ(reports, 1);
}

}  // namespace
}  // namespace spectrad
