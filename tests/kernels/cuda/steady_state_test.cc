#include <cstdint>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

class SteadyState : public BackendTest {
 protected:
  cuda::Gpu::Counters& counters() { return static_cast<CudaBackend&>(*backend_).gpu().counters(); }
};
INSTANTIATE_TEST_SUITE_P(, SteadyState, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(SteadyState, ABatchIsOnePlanLaunchWithNoAllocationOrPlanning) {
  const auto run_every_size = [&] {
    for (int rows = 1; rows <= 100; ++rows) {
      Run(Array::Noise({Dtype::kInt16, {rows, 1024}}, random_), {FftStep{}, TopKStep{.k = 4}});
    }
  };
  run_every_size();
  AwaitPlans();
  const std::int64_t allocations = counters().allocations;
  const std::int64_t plans = counters().plans_built;
  const std::int64_t launches = counters().plan_launches;
  run_every_size();
  EXPECT_EQ(counters().allocations, allocations);
  EXPECT_EQ(counters().plans_built, plans);
  EXPECT_EQ(counters().plan_launches, launches + 100);
}

// A new plan would hold up every lane.
TEST_P(SteadyState, NewSmallShapesAndNewLengthsAskNothingOfCufft) {
  const auto run = [&](const Shape& shape) {
    Run(Array::Noise({Dtype::kComplex64, shape}, random_), {FftStep{.axes = {0, 1}}});
  };
  run({1, 8193});
  const std::int64_t plans = counters().plans_built;
  for (const Shape& shape : {Shape{1, 3}, {1, 1000}, {1, 1021}, {30, 35}, {1, 8400}, {1, 9001}}) {
    run(shape);
  }
  EXPECT_EQ(counters().plans_built, plans);
}

// Were a short transform's larger plans all rejected, it would take a launch for each.
TEST_P(SteadyState, ManyShortTransformsTakeFewLaunches) {
  for (const Shape& row : {Shape{1, 2}, {1, 8}, {1, 64}, {2, 37}}) {
    const Array input = Array::Noise({Dtype::kComplex64, {4096, row[0], row[1]}}, random_);
    std::int64_t launches = 0;
    for (int pass = 0; pass < 13; ++pass, AwaitPlans()) {
      launches = counters().plan_launches;
      Run(input, {FftStep{.axes = {1, 2}}});
      launches = counters().plan_launches - launches;
    }
    EXPECT_LE(launches, 32) << ShapeToString(row);
  }
}

}  // namespace
}  // namespace spectrad
