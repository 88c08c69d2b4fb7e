#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/tensor/element.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

using enum FftKind;

class Isolation : public BackendTest {
 protected:
  // Puts a quiet row at the ends and in the middle of batches of NaN, infinite and loud rows.
  template <typename Real>
  void ExpectSameBitsInAnyBatch(Dtype dtype, const Shape& row_shape, FftStep step,
                                const std::vector<int>& batch_rows) {
    for (int axis = -row_shape.size(); axis < 0; ++axis) step.axes.push_back(axis);
    const Array quiet = Array::Noise({dtype, row_shape}, random_);
    const std::vector<Real> quiet_parts = quiet.As<Real>();
    const std::vector<std::byte> alone = Run(quiet, {step})[0].bytes;
    for (const int rows : batch_rows) {
      SCOPED_TRACE(
          absl::StrCat(rows, " x ", NameOf(dtype), ShapeToString(row_shape), " kind ", step.kind));
      const auto is_quiet = [&](int row) { return row == 0 || row == rows - 1 || row % 7 == 3; };
      std::vector<Real> parts;
      parts.reserve(rows * quiet_parts.size());
      for (int row = 0; row < rows; ++row) {
        const Real gain = is_quiet(row) ? 1 : row % 3 == 0 ? INFINITY : row % 3 == 1 ? NAN : 1e8;
        for (const Real part : quiet_parts) parts.push_back(part * gain);
      }
      Shape shape = row_shape;
      shape.insert(shape.begin(), rows);
      // Once while the batch's plan is being built, and once with it.
      for (int pass = 0; pass < 2; ++pass, AwaitPlans()) {
        const std::vector<std::byte> batched = Run(Array::Of(dtype, shape, parts), {step})[0].bytes;
        for (int row = 0; row < rows; ++row) {
          if (!is_quiet(row)) continue;
          ASSERT_EQ(std::memcmp(alone.data(), &batched[row * alone.size()], alone.size()), 0)
              << row;
        }
      }
    }
  }
};
SPECTRAD_ON_SMALLER_GPUS_TOO(Isolation);

TEST_P(Isolation, RealTransformsKeepTheirBitsBesideNanAndLoudRows) {
  for (const std::int64_t n : {2, 39, 51, 65, 1000, 1001, 1024, 4099, 11025}) {
    ExpectSameBitsInAnyBatch<float>(Dtype::kFloat32, {n}, {kRfft}, {2, 3, 13, 100});
    ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {n / 2 + 1}, {kIrfft, {}, {n}}, {3, 100});
    ExpectSameBitsInAnyBatch<double>(Dtype::kFloat64, {n}, {kIhfft}, {3, 100});
  }
  ExpectSameBitsInAnyBatch<float>(Dtype::kFloat32, {65537}, {kRfft}, {3, 9});
  ExpectSameBitsInAnyBatch<float>(Dtype::kFloat32, {6, 57}, {kRfft}, {3, 100});
}

TEST_P(Isolation, ComplexTransformsKeepTheirBitsWhereCufftChangesAlgorithm) {
  ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {64, 64}, {kFft}, {5, 512});
  ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {2, 37}, {kFft}, {5, 512, 20000});
  ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {32768}, {kFft}, {5, 512});
  ExpectSameBitsInAnyBatch<double>(Dtype::kComplex128, {12, 14, 15}, {kIfft}, {5, 70});
}

TEST_P(Isolation, ShortTransformsKeepTheirBitsWhereverTheyLieInABlock) {
  ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {8, 8}, {kFft}, {5, 512, 20000});
  ExpectSameBitsInAnyBatch<float>(Dtype::kComplex64, {3}, {kIfft}, {5, 300000});
  ExpectSameBitsInAnyBatch<double>(Dtype::kComplex128, {9, 10, 11}, {kIfft}, {5, 70});
}

// More small transforms than one launch takes, more bytes than the staging holds, and large batches
// among them.
TEST_P(Isolation, BatchesOfDifferentProgramsKeepTheirBitsOnOneLane) {
  std::vector<std::pair<Array, std::vector<Step>>> requests;
  for (int i = 0; i < 90; ++i) {
    const auto kind = static_cast<FftKind>(i % 6);
    const std::int64_t rows = i == 70 || i == 80 ? 2000 : i < 30 ? 1 + i % 3 : 40;
    const Shape shape =
        i % 4 == 0 ? Shape{rows, 12, 20} : Shape{rows, i % 5 == 0 ? 256 : 10 * Uniform(20, 50)};
    std::vector<Step> steps = {FftStep{kind, {-1}}};
    if (shape.size() == 3) steps = {FftStep{kind, {-2, -1}}};
    if (i % 7 == 0) steps.emplace_back(TopKStep{.k = 3});
    const Dtype dtype = i % 11 < 5 ? Dtype::kComplex64 : Dtype::kComplex128;
    requests.emplace_back(
        Array::Noise({kind == kRfft || kind == kIhfft ? PartOf(dtype) : dtype, shape}, random_),
        steps);
  }
  const std::vector<std::vector<Array>> together = RunTogether(requests);
  for (int i = 0; i < requests.size(); ++i) {
    const std::vector<Array> alone = Run(requests[i].first, requests[i].second);
    for (int j = 0; j < alone.size(); ++j) ASSERT_TRUE(together[i][j].bytes == alone[j].bytes) << i;
  }
}

}  // namespace
}  // namespace spectrad
