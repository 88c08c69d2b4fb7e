#include "server/batching/admission.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/puppet_backend.h"

namespace spectrad {
namespace {

using ::testing::HasSubstr;

constexpr std::int64_t kMiB = 1 << 20;

class AdmissionTest : public testing::Test {
 protected:
  static Compiled Work(std::int64_t rows, std::int64_t row_bytes, std::int64_t row_cost) {
    return {{}, rows, {{row_bytes}, {}, {}, {}, row_cost}};
  }

  std::string Refusal(const Compiled& work, std::int64_t in, std::int64_t out) {
    const absl::Status status = admission_.Admit(work, in, out).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
    return std::string(status.message());
  }

  PuppetBackend backend_;
  Admission admission_{backend_, {10 * kMiB, 40 * kMiB, 1000}};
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
  EXPECT_TRUE(admission_.Admit(work, 1, 1).ok());
  work.program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, 21 * kMiB}}});
  EXPECT_THAT(Refusal(work, 1, 1), HasSubstr("--memory_budget_bytes"));
}

TEST_F(AdmissionTest, AFullServerIsUnavailableUntilMemoryIsReturned) {
  absl::StatusOr<Admission::Pass> held = admission_.Admit(Work(1, 25 * kMiB, 1), kMiB, kMiB);
  ASSERT_TRUE(held.ok());
  EXPECT_EQ(admission_.Admit(Work(1, 1, 1), 7 * kMiB, 7 * kMiB).status().code(),
            absl::StatusCode::kUnavailable);
  held->reservation.reset();
  EXPECT_TRUE(admission_.Admit(Work(1, 1, 1), 7 * kMiB, 7 * kMiB).ok());
}

TEST_F(AdmissionTest, LongRowsRunSideBySideOnlyInSpareMemory) {
  backend_.puppet_appetite.long_lanes = 4;
  EXPECT_EQ(admission_.Admit(Work(8, 2 * kMiB, 1), 0, 0)->max_lanes, 4);
  EXPECT_EQ(admission_.Admit(Work(8, 30 * kMiB, 1), 0, 0)->max_lanes, 1);
}

}  // namespace
}  // namespace spectrad
