#include "kernels/backend/plan_cache.h"

#include <thread>

#include "gtest/gtest.h"
#include "tests/kernels/fake_backend.h"

namespace spectrad {
namespace {

Program TransformOf(std::int64_t n) {
  Program program;
  program.primitives.emplace_back(Transform{.plan = {.lengths = {1, 1, n}}});
  return program;
}

TEST(PlanCache, BuildsAPlanOnce) {
  FakeBackend backend;
  PlanCache cache(backend, {});
  EXPECT_FALSE(cache.Find(TransformOf(8)));
  const Plans plans = cache.Build(TransformOf(8)).value();
  EXPECT_EQ(cache.Find(TransformOf(8)), plans);
  EXPECT_EQ(cache.Build(TransformOf(8)).value(), plans);
  EXPECT_EQ(backend.plans_built, 1);
}

TEST(PlanCache, EvictsTheLeastRecentlyUsedByCountAndByBytes) {
  for (const PlanCache::Options options : {PlanCache::Options{.max_plans = 2}, {.max_bytes = 25}}) {
    FakeBackend backend;
    PlanCache cache(backend, options);
    for (const int n : {10, 11, 10, 12}) ASSERT_TRUE(cache.Build(TransformOf(n)).ok());
    EXPECT_TRUE(cache.Find(TransformOf(10)));
    EXPECT_FALSE(cache.Find(TransformOf(11)));
    EXPECT_TRUE(cache.Find(TransformOf(12)));
  }
}

TEST(PlanCache, AnOversizedPlanEvictsNothing) {
  FakeBackend backend;
  PlanCache cache(backend, {.max_bytes = 25});
  for (const int n : {10, 100}) ASSERT_TRUE(cache.Build(TransformOf(n)).ok());
  EXPECT_TRUE(cache.Find(TransformOf(10)));
  EXPECT_FALSE(cache.Find(TransformOf(100)));
}

TEST(PlanCache, DestroysAPlanAwayFromItsLastHolder) {
  FakeBackend backend;
  std::thread::id destroyer = std::this_thread::get_id();
  backend.destroying_plan = [&] { destroyer = std::this_thread::get_id(); };
  ASSERT_TRUE(PlanCache(backend, {.max_bytes = 0}).Build(TransformOf(8)).ok());
  EXPECT_NE(destroyer, std::this_thread::get_id());
}

TEST(PlanCache, MakesRoomAndRetriesOnceWhenMemoryRunsOut) {
  FakeBackend backend;
  PlanCache cache(backend, {});
  ASSERT_TRUE(cache.Build(TransformOf(10)).ok());
  int failures = 1;
  backend.plan = [&](const PlanKey&) {
    return failures-- > 0 ? absl::UnavailableError("no memory") : absl::OkStatus();
  };
  EXPECT_TRUE(cache.Build(TransformOf(11)).ok());
  EXPECT_FALSE(cache.Find(TransformOf(10)));
  failures = 2;
  EXPECT_EQ(cache.Build(TransformOf(12)).status().message(), "no memory");
}

TEST(PlanCache, AnyOtherFailureEvictsNothing) {
  FakeBackend backend;
  PlanCache cache(backend, {});
  ASSERT_TRUE(cache.Build(TransformOf(10)).ok());
  backend.plan = [](const PlanKey&) { return absl::InternalError("no such plan"); };
  EXPECT_EQ(cache.Build(TransformOf(11)).status().message(), "no such plan");
  EXPECT_TRUE(cache.Find(TransformOf(10)));
  EXPECT_EQ(cache.counts().evictions, 0);
}

}  // namespace
}  // namespace spectrad
