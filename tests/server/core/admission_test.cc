#include "server/core/admission.h"

#include <unistd.h>

#include <cstdio>
#include <deque>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/fake_backend.h"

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
    return {{}, {}, rows, {{row_bytes}, {}, {}, {}, row_cost}};
  }

  std::string Refusal(const Compiled& work, std::int64_t in, std::int64_t out) {
    const absl::Status status = admission_.CheckLimits(work, {in, out}).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
    return std::string(status.message());
  }

  int LanesFor(const Compiled& work) {
    return admission_.Reserve(session_, admission_.CheckLimits(work, {0, 0}).value()).lanes;
  }

  std::int64_t BytesFor(const Compiled& work) {
    const Admission::Allowance grant =
        admission_.Reserve(session_, admission_.CheckLimits(work, {0, 0}).value());
    EXPECT_NE(grant.memory, nullptr);
    return session_.requests.held;
  }

  FakeBackend backend_;
  Session session_;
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
  EXPECT_TRUE(admission_.CheckLimits(work, {1, 1}).ok());
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, 21 * kMiB}}});
  EXPECT_THAT(Refusal(work, 1, 1), HasSubstr("--memory_budget_bytes"));
}

TEST_F(AdmissionTest, AShortRowsPlansCountButNeverMakeItTooLarge) {
  Compiled work = Work(1, 1, 1);
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, kMiB}}});
  EXPECT_EQ(BytesFor(work), Admission::kRequestBytes + kMiB);
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, 99 * kMiB}}});
  EXPECT_LT(BytesFor(work), admission_.ledger().budget());
}

TEST_F(AdmissionTest, LongRowsRunSideBySideOnlyInSpareMemory) {
  backend_.limits.long_lanes = 4;
  EXPECT_EQ(LanesFor(Work(8, 2 * kMiB, 1)), 4);
  EXPECT_EQ(LanesFor(Work(8, 30 * kMiB, 1)), 1);
}

TEST_F(AdmissionTest, LongRowsStayWithinTheDevicesShare) {
  backend_.limits.long_row_bytes = 8 * kMiB;
  EXPECT_THAT(Refusal(Work(1, 9 * kMiB, 1), 1, 1), HasSubstr("the device's memory"));
  EXPECT_GT(2 * BytesFor(Work(1, 5 * kMiB, 1)), admission_.ledger().budget());
}

TEST_F(AdmissionTest, ARowInADevicesMemoryMayBeLargerThanTheBudget) {
  backend_.limits.long_row_bytes = 1000 * kMiB;
  const Admission::MemoryNeed need = admission_.CheckLimits(Work(1, 100 * kMiB, 1), {0, 0}).value();
  EXPECT_NEAR(need.row_bytes, admission_.ledger().budget() / 10.0, 1);
}

TEST_F(AdmissionTest, PausedStreamsLeaveRoomForNewStreamsAndStreamsForRequests) {
  const auto admit = [&](Session& session, Admission::CallKind kind) {
    return admission_.AdmitCall(session, kind, "", [] { return true; });
  };
  const std::int64_t budget = admission_.ledger().budget();
  std::deque<Session> sessions;
  std::vector<Ledger::Reservation> held;
  while (auto paused = admission_.ReserveFlowControl(sessions.emplace_back())) {
    held.push_back(std::move(paused));
  }
  EXPECT_NEAR(admission_.ledger().available(), budget / 2.0, kMiB);
  for (absl::StatusOr<Admission::AdmittedCall> pass;
       (pass = admit(sessions.emplace_back(), {.stream = true})).ok();) {
    held.push_back(std::move(pass->stream));
  }
  EXPECT_NEAR(admission_.ledger().available(), budget / 4.0, kMiB);
  EXPECT_TRUE(admit(session_, {.computes = true}).ok());
}

TEST_F(AdmissionTest, ACallNeedsAGoodTokenBeforeRoomIsMadeForItUnlessItIsOpenToAll) {
  const std::string path = absl::StrCat(testing::TempDir(), "tokens-", getpid());
  std::ofstream(path) << "secret\n";
  const std::unique_ptr<Tokens> tokens = Tokens::Load(path).value();
  std::remove(path.c_str());
  Admission admission(backend_, {}, tokens.get());
  int rooms = 0;
  const auto admit = [&](Admission::CallKind kind, std::string_view authorization) {
    return admission.AdmitCall(session_, kind, authorization, [&] { return ++rooms > 0; }).status();
  };
  EXPECT_TRUE(admit({.open_to_all = true}, "").ok());
  for (const char* wrong : {"", "secret", "Bearer ", "Bearer secre"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(admit({}, wrong))) << wrong;
  }
  EXPECT_FALSE(session_.authenticated);
  EXPECT_EQ(rooms, 0);
  EXPECT_TRUE(admit({}, "bearer secret").ok());
  EXPECT_TRUE(session_.authenticated);
  admission.Drain();
  EXPECT_EQ(admit({}, "Bearer secret"), ServerIsStopping());
  EXPECT_TRUE(admit({.open_to_all = true}, "").ok());
}

}  // namespace
}  // namespace spectrad
