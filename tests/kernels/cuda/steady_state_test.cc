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

TEST_P(SteadyState, ABatchNeedsNoAllocationOrPlanning) {
  const auto run_every_size = [&] {
    for (int rows = 1; rows <= 100; ++rows) {
      Run(Array::Noise({Dtype::kInt16, {rows, 1024}}, random_), {FftStep{}, TopKStep{.k = 4}});
      if (rows < 10) Run(Array::Noise({Dtype::kComplex64, {rows, 48000}}, random_), {FftStep{}});
    }
  };
  run_every_size();
  AwaitPlans();
  const std::int64_t allocations = counters().allocations;
  const std::int64_t plans = counters().plans_built;
  run_every_size();
  EXPECT_EQ(counters().allocations, allocations);
  EXPECT_EQ(counters().plans_built, plans);
}

// Its plans are slow to build.
TEST_P(SteadyState, NewSmallShapesAndNewLengthsAskNothingOfCufft) {
  const std::int64_t plans = counters().plans_built;
  for (const Shape& shape : {Shape{1, 3}, {1, 1000}, {1, 1021}, {30, 35}, {1, 8400}, {1, 9001}}) {
    Run(Array::Noise({Dtype::kComplex64, shape}, random_), {FftStep{.axes = {0, 1}}});
  }
  EXPECT_EQ(counters().plans_built, plans);
}

}  // namespace
}  // namespace spectrad
