#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

using Indices = std::vector<std::int64_t>;

// By the definition, in quadratic time.
Indices PeaksOf(const std::vector<float>& x, const PeaksStep& step) {
  Indices peaks;
  for (int i = 1; i < x.size(); ++i) {
    int after = i + 1;
    while (after < x.size() && x[after] == x[i]) ++after;
    if (x[i - 1] < x[i] && after < x.size() && x[after] < x[i])
      peaks.push_back((i + after - 1) / 2);
  }
  std::stable_sort(peaks.begin(), peaks.end(),
                   [&](std::int64_t a, std::int64_t b) { return x[a] > x[b]; });
  Indices kept;
  for (const std::int64_t peak : peaks) {
    const auto near = [&](std::int64_t other) { return std::abs(other - peak) < step.distance; };
    if (std::ranges::none_of(kept, near)) kept.push_back(peak);
  }
  kept.resize(step.k, -1);
  return kept;
}

class Peaks : public BackendTest {
 protected:
  Indices Found(const std::vector<float>& x, const PeaksStep& step) {
    const Shape shape = {static_cast<std::int64_t>(x.size())};
    return Run(Array::Of(Dtype::kFloat32, shape, x), {step})[1].As<std::int64_t>();
  }
};
SPECTRAD_ON_BOTH_BACKENDS(Peaks);

TEST_P(Peaks, DropAnEqualNeighbourAndLeaveItsPlaceUnfilled) {
  EXPECT_EQ(Found({0, 1, 0, 1, 0}, {2, 3}), (Indices{1, -1}));
  EXPECT_EQ(Found({}, {2}), (Indices{-1, -1}));
}

TEST_P(Peaks, MatchTheDefinitionOnPlateausTiesAndNans) {
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<float> x;
    for (int level = Uniform(1, 400); level > 0; --level) {
      const int width = Uniform(0, 9) > 0 ? 1 : Uniform(1, trial % 2 == 0 ? 7 : 600);
      x.insert(x.end(), width, Uniform(0, 50) == 0 ? NAN : Uniform(0, 20));
    }
    const PeaksStep step = {Uniform(1, trial % 3 == 0 ? 150 : 5),
                            Uniform(1, trial % 4 == 0 ? 200 : 9)};
    ASSERT_EQ(Found(x, step), PeaksOf(x, step)) << trial;
  }
}

}  // namespace
}  // namespace spectrad
