#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/backend_fixture.h"
#include "tests/kernels/top_k_reference.h"

namespace spectrad {
namespace {

using Indices = std::vector<std::int64_t>;

class TopK : public BackendTest {
 protected:
  template <typename T>
  Indices Best(Dtype dtype, const std::vector<T>& elements, const TopKStep& step) {
    const Shape shape = {static_cast<std::int64_t>(elements.size())};
    return Run(Array::Of(dtype, shape, elements), {step})[1].template As<std::int64_t>();
  }

  void ExpectMatchesStableSort(const TensorType& type, int axis, Pattern pattern,
                               const std::vector<std::int64_t>& ks) {
    const Array input = PatternedArray(type, pattern, random_);
    const bool smallest = Uniform(0, 1) == 1;
    const auto ranked = RankRuns(input, axis, smallest);
    for (const std::int64_t k : ks) {
      for (const bool unsorted : {false, true}) {
        SCOPED_TRACE(absl::StrCat(NameOf(type.dtype), ShapeToString(type.shape), " axis ", axis,
                                  " pattern ", pattern, " k ", k, smallest ? " smallest" : "",
                                  unsorted ? " unsorted" : ""));
        const TopKStep step = {k, axis, smallest, unsorted};
        ExpectSelection(input, step, ranked, Run(input, {step}));
      }
    }
  }
};
SPECTRAD_ON_BOTH_BACKENDS(TopK);

TEST_P(TopK, RanksInfinitiesAndNans) {
  EXPECT_EQ(Best<float>(Dtype::kFloat32, {-INFINITY, 0, -INFINITY, -INFINITY}, {3}),
            (Indices{1, 0, 2}));
  EXPECT_EQ(Best<float>(Dtype::kFloat32, {0.5, NAN, -NAN, NAN, NAN}, {3}), (Indices{1, 2, 3}));
}

TEST_P(TopK, BreaksTiesByLowestIndexForEveryK) {
  const Indices order = {2, 4, 3, 1, 0};
  for (int k = 0; k <= 5; ++k) {
    EXPECT_EQ(Best<double>(Dtype::kFloat64, {1, 2, 5, 4, 5}, {k}),
              Indices(order.begin(), order.begin() + k));
  }
}

TEST_P(TopK, TiesZerosButKeepsTheirSigns) {
  for (const bool smallest : {false, true}) {
    const std::vector<Array> results =
        Run(Array::Of<float>(Dtype::kFloat32, {3}, {-0.0, 0, -0.0}), {TopKStep{2, -1, smallest}});
    EXPECT_EQ(results[0].As<std::uint32_t>(), (std::vector<std::uint32_t>{0x80000000, 0}));
    EXPECT_EQ(results[1].As<std::int64_t>(), (Indices{0, 1}));
  }
}

TEST_P(TopK, ComparesIntegersExactly) {
  EXPECT_EQ(Best<std::int32_t>(Dtype::kInt32, {-3, -1, -2}, {2}), (Indices{1, 2}));
  constexpr std::int64_t kBig = std::int64_t{1} << 53;
  EXPECT_EQ(Best<std::int64_t>(Dtype::kInt64,
                               {kBig, kBig + 1, std::numeric_limits<std::int64_t>::min()}, {3}),
            (Indices{1, 0, 2}));
}

TEST_P(TopK, MatchesAStableSortOnAnyAxisOfAnyType) {
  for (int trial = 0; trial < 14 * 8; ++trial) {
    Shape shape(Uniform(1, 3));
    for (std::int64_t& length : shape) length = Uniform(1, 12);
    const int axis = Uniform(0, shape.size() - 1);
    const int n = shape[axis] = Uniform(1, trial % 3 == 0 ? 600 : 40);
    ExpectMatchesStableSort({kDtypes[trial % 14].dtype, shape}, axis,
                            static_cast<Pattern>(trial / 14), {1, Uniform(0, n), n});
  }
}

TEST_P(TopK, MatchesAStableSortOnAMiddleAxisWithAndWithoutATranspose) {
  for (const Dtype dtype : {Dtype::kFloat16, Dtype::kFloat32, Dtype::kComplex128}) {
    for (const std::int64_t n : {Select::kMaxStridedLength, Select::kMaxStridedLength + 1}) {
      ExpectMatchesStableSort({dtype, {2, n, 17}}, 1, Pattern::kSpecials, {1, 40, n});
    }
  }
}

TEST_P(TopK, MatchesAStableSortOnManyShortRuns) {
  ExpectMatchesStableSort({Dtype::kFloat32, {300, 9, 301}}, 1, Pattern::kSpecials, {1, 2});
}

TEST_P(TopK, MatchesAStableSortOnLongRows) {
  for (int trial = 0; trial < 16; ++trial) {
    const int n = Uniform(20'000, 90'000);
    ExpectMatchesStableSort({kDtypes[trial % 14].dtype, {Uniform(1, 3), n}}, 1,
                            static_cast<Pattern>(trial % 8), {1, 50, 3000, n / 4, n});
  }
}

}  // namespace
}  // namespace spectrad
