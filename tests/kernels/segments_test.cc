// Welch's method and spectrograms against their definition. The end-to-end tests compare every
// option with SciPy; these reach each path of the back ends.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

constexpr long double kTurn = 2 * std::numbers::pi_v<long double>;

// Bin `bin` of a segment, with a constant detrend, a Hann window and no scaling.
Exact BinOf(const Exact* samples, int length, int fft_length, int bin) {
  Exact mean = 0;
  for (int i = 0; i < length; ++i) mean += samples[i] / static_cast<long double>(length);
  const Exact step = std::polar(1.0L, -kTurn * bin / fft_length);
  const Exact window_step = std::polar(1.0L, kTurn / length);
  Exact sum = 0;
  Exact phase = 1;
  Exact window_phase = 1;
  for (int i = 0; i < length; ++i, phase *= step, window_phase *= window_step) {
    sum += (samples[i] - mean) * (0.5L - 0.5L * window_phase.real()) * phase;
  }
  return sum;
}

class SegmentsTest : public BackendTest {};
SPECTRAD_ON_SMALLER_GPUS_TOO(SegmentsTest);

TEST_P(SegmentsTest, SpectraAndTheirFoldsMatchTheDefinitionAtEachKindOfLength) {
  for (const int fft_length : {128, 375, 400, 1021, 1024, 4096, 16384, 36000}) {
    for (const Dtype dtype : {Dtype::kComplexInt16, Dtype::kFloat32, Dtype::kFloat64}) {
      SCOPED_TRACE(absl::StrCat(NameOf(dtype), " ", fft_length));
      const int length = fft_length - (dtype == Dtype::kFloat32 ? 19 : 0);
      constexpr int kHop = 11, kCount = 27;
      const int n = length + kHop * kCount - 1;
      const Array input = Array::Noise({dtype, {3, n}}, random_);
      const SegmentOptions options = {.length = length,
                                      .overlap = length - kHop,
                                      .fft_length = fft_length,
                                      .scaling = Scaling::kNone};
      const std::vector<Exact> samples = input.Values();
      const std::vector<Exact> spectra = Run(input, {SpectrogramStep{options, true}})[0].Values();
      const std::vector<Exact> means = Run(input, {WelchStep{options}})[0].Values();
      const std::vector<Exact> holds =
          Run(input, {WelchStep{options, Reduction::kMax}})[0].Values();
      const int bins = IsComplex(dtype) ? fft_length : fft_length / 2 + 1;
      ASSERT_EQ(spectra.size(), 3 * kCount * bins);
      const long double tolerance = IsDoublePrecision(dtype) ? 1e-12 : 1e-5;
      for (int row = 0; row < 3; ++row) {
        const int bin = row == 0 ? bins - 1 : Uniform(0, bins - 1);
        long double mean = 0, hold = 0, worst = 0;
        for (int s = 0; s < kCount; ++s) {
          const Exact expected = BinOf(&samples[row * n + s * kHop], length, fft_length, bin);
          worst = std::max(worst, std::abs(spectra[(row * kCount + s) * bins + bin] - expected));
          mean += std::norm(expected) / kCount;
          hold = std::max(hold, std::norm(expected));
        }
        EXPECT_LE(worst, tolerance * std::sqrt(hold));
        EXPECT_LE(std::abs(means[row * bins + bin] - mean), tolerance * mean);
        EXPECT_LE(std::abs(holds[row * bins + bin] - hold), tolerance * hold);
      }
    }
  }
}

// Enough segments to span the GPU's tiles, which end at other places in a batch than alone.
TEST_P(SegmentsTest, ALongMeanIsAccurateAndHasTheSameBitsInABatch) {
  for (const std::int64_t length : {4096, 3000}) {
    const Step welch = WelchStep{{.length = length, .overlap = length - 3}};
    const std::int64_t n = length + 3 * 2500;
    const Array batch = Array::Noise({Dtype::kComplex64, {3, n}}, random_);
    const Array last = {{Dtype::kComplex64, {n}}, {batch.bytes.end() - 8 * n, batch.bytes.end()}};
    const Array alone = Run(last, {welch})[0];
    const std::vector<std::byte> together = Run(batch, {welch})[0].bytes;
    EXPECT_TRUE(std::equal(alone.bytes.rbegin(), alone.bytes.rend(), together.rbegin()));

    const std::vector<float> parts = last.As<float>();
    const std::vector<double> wide(parts.begin(), parts.end());
    const std::vector<Exact> expected =
        Run(Array::Of(Dtype::kComplex128, {n}, wide), {welch})[0].Values();
    const std::vector<Exact> actual = alone.Values();
    for (int bin = 0; bin < length; ++bin) {
      ASSERT_LE(std::abs(actual[bin] - expected[bin]), 1e-5 * expected[bin].real()) << bin;
    }
  }
}

}  // namespace
}  // namespace spectrad
