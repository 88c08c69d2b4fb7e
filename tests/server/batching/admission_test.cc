#include "server/batching/admission.h"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/puppet_backend.h"

namespace spectrad {
namespace {

using ::testing::HasSubstr;

constexpr std::int64_t kMiB = 1 << 20;

TEST(Limits, EachDeviceMayCacheAsMuchAsOneIfTheBudgetAllows) {
  constexpr std::int64_t kGiB = 1024 * kMiB;
  EXPECT_EQ((Limits{.memory_budget_bytes = 512 * kGiB}.plan_bytes()), 2 * kGiB);
  EXPECT_EQ((Limits{.memory_budget_bytes = 512 * kGiB, .devices = 8}.plan_bytes()), 16 * kGiB);
  EXPECT_EQ((Limits{.memory_budget_bytes = 16 * kGiB, .devices = 8}.plan_bytes()), kGiB);
}

class AdmissionTest : public testing::Test {
 protected:
  static Compiled Work(std::int64_t rows, std::int64_t row_bytes, std::int64_t row_cost) {
    return {{}, rows, {{row_bytes}, {}, {}, {}, row_cost}};
  }

  std::string Refusal(const Compiled& work, std::int64_t in, std::int64_t out) {
    const absl::Status status = admission_.Weigh(work, in, out).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
    return std::string(status.message());
  }

  int LanesFor(const Compiled& work) {
    return admission_.ClaimFor(admission_.Weigh(work, 0, 0).value()).lanes;
  }

  PuppetBackend backend_;
  // 38.5 MiB of the budget are for admitted requests.
  Admission admission_{backend_, {10 * kMiB, 56 * kMiB, 1000}};
};

TEST_F(AdmissionTest, RefusalsNameTheirFlag) {
  EXPECT_THAT(Refusal(Work(1, 1, 1), 10 * kMiB + 1, 1), HasSubstr("--max_message_bytes"));
  EXPECT_THAT(Refusal(Work(1, 1, 1), 1, kTooLarge), HasSubstr("--max_message_bytes"));
  EXPECT_THAT(Refusal(Work(11, 1, 100), 1, 1), HasSubstr("--max_request_cost"));
  EXPECT_THAT(Refusal(Work(1, 40 * kMiB, 1), 1, 1), HasSubstr("--memory_budget_bytes"));
}

TEST_F(AdmissionTest, EveryDistinctPlanOfARequestCounts) {
  Compiled work = Work(1, 2 * kMiB, 1);
  work.program.primitives.assign(4, Transform{.plan = {.lengths = {1, 1, 20 * kMiB}}});
  EXPECT_TRUE(admission_.Weigh(work, 1, 1).ok());
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, 21 * kMiB}}});
  EXPECT_THAT(Refusal(work, 1, 1), HasSubstr("--memory_budget_bytes"));
}

TEST_F(AdmissionTest, AShortRowsPlansCountButNeverMakeItTooLarge) {
  Compiled work = Work(1, 1, 1);
  const auto claim = [&] {
    return admission_.ClaimFor(admission_.Weigh(work, 0, 0).value()).bytes;
  };
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, kMiB}}});
  EXPECT_EQ(claim(), Admission::kRequestBytes + kMiB);
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, 99 * kMiB}}});
  EXPECT_LT(claim(), admission_.ledger().budget());
}

TEST_F(AdmissionTest, LongRowsRunSideBySideOnlyInSpareMemory) {
  backend_.puppet_appetite.long_lanes = 4;
  EXPECT_EQ(LanesFor(Work(8, 2 * kMiB, 1)), 4);
  EXPECT_EQ(LanesFor(Work(8, 30 * kMiB, 1)), 1);
}

TEST_F(AdmissionTest, LongRowsStayWithinTheDevicesShare) {
  backend_.puppet_appetite.long_row_bytes = 8 * kMiB;
  EXPECT_THAT(Refusal(Work(1, 9 * kMiB, 1), 1, 1), HasSubstr("the device's memory"));
  const Admission::Need need = admission_.Weigh(Work(1, 5 * kMiB, 1), 0, 0).value();
  EXPECT_GT(2 * admission_.ClaimFor(need).bytes, admission_.ledger().budget());
}

TEST_F(AdmissionTest, ARowInADevicesMemoryMayBeLargerThanTheBudget) {
  backend_.puppet_appetite.long_row_bytes = 1000 * kMiB;
  const Admission::Need need = admission_.Weigh(Work(1, 100 * kMiB, 1), 0, 0).value();
  EXPECT_NEAR(need.row_bytes, admission_.ledger().budget() / 10.0, 1);
}

class LedgerTest : public testing::Test {
 protected:
  // Holds reservations of `bytes` until one is refused.
  std::vector<Ledger::Reservation> Flood(Ledger::Account& account, std::int64_t bytes) {
    std::vector<Ledger::Reservation> held;
    while (Ledger::Reservation more = ledger_.Reserve(account, bytes)) {
      held.push_back(std::move(more));
    }
    return held;
  }

  void Wait(std::int64_t bytes) {
    ledger_.ReserveOrWait(large_, bytes, kUntil, [this](Ledger::Reservation reservation) {
      answers_.push_back(std::move(reservation));
    });
  }

  static constexpr Clock::time_point kUntil{std::chrono::seconds(2)};
  Ledger ledger_{1000};
  Ledger::Account flood_, quiet_, large_;
  std::vector<Ledger::Reservation> answers_;
};

TEST_F(LedgerTest, AFloodLeavesRoomForANewcomerAndGivesAllBack) {
  std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  EXPECT_EQ(ledger_.available(), 490);
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
  EXPECT_EQ(ledger_.Reserve(quiet_, 491), nullptr);
  held.clear();
  EXPECT_EQ(ledger_.available(), 1000);
}

TEST_F(LedgerTest, MemoryGathersForALargeRequestAmidSmallOnes) {
  std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  Wait(900);
  EXPECT_TRUE(answers_.empty());
  // Each that ends is replaced if the ledger lets it.
  for (Ledger::Reservation& small : held) {
    small.reset();
    small = ledger_.Reserve(flood_, 10);
  }
  ASSERT_EQ(answers_.size(), 1);
  EXPECT_NE(answers_[0], nullptr);
}

TEST_F(LedgerTest, NoRequestWaitsForAStreamsWindow) {
  const Ledger::Reservation window = ledger_.ReserveWindow(flood_, 100);
  const Ledger::Reservation small = ledger_.Reserve(quiet_, 10);
  Wait(950);
  EXPECT_THAT(answers_, testing::ElementsAre(nullptr));
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
  EXPECT_EQ(ledger_.ReserveWindow(large_, 651), nullptr);
}

TEST_F(LedgerTest, OnlyOneRequestWaitsAndOnlyUntilItsTimeIsUp) {
  const std::vector<Ledger::Reservation> held = Flood(flood_, 10);
  Wait(900);
  Wait(900);
  ledger_.Expire(kUntil - std::chrono::seconds(1));
  EXPECT_THAT(answers_, testing::ElementsAre(nullptr));
  ledger_.Expire(kUntil);
  EXPECT_THAT(answers_, testing::ElementsAre(nullptr, nullptr));
  EXPECT_NE(ledger_.Reserve(quiet_, 400), nullptr);
}

}  // namespace
}  // namespace spectrad
