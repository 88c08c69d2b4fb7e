#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

using enum FftKind;

struct Reference {
  Shape shape;
  std::vector<Exact> values;
};

Exact Root(std::int64_t k, std::int64_t n) {
  return std::polar(1.0L, 2 * std::numbers::pi_v<long double> * (k % n) / n);
}

// The first `bins` sums of the definition along one axis. With `hermitian`, the input is half of a
// spectrum and the result is real.
Reference Dft(const Reference& x, int axis, std::int64_t n, std::int64_t bins, bool inverse,
              bool hermitian) {
  Reference y = {x.shape, {}};
  y.shape[axis] = bins;
  y.values.resize(ElementCount(y.shape));
  std::vector<Exact> roots(n);
  for (int k = 0; k < n; ++k) roots[k] = Root(inverse ? k : n - k, n);
  const std::int64_t inner = ElementCount(absl::MakeSpan(x.shape).subspan(axis + 1));
  const std::int64_t present = std::min(x.shape[axis], hermitian ? n / 2 + 1 : n);
  for (std::int64_t i = 0; i < y.values.size(); ++i) {
    const std::int64_t first = i / inner / bins * x.shape[axis] * inner + i % inner;
    for (std::int64_t j = 0; j < present; ++j) {
      const Exact term = x.values[first + j * inner] * roots[j * (i / inner % bins) % n];
      y.values[i] += hermitian ? term.real() * (j == 0 || 2 * j == n ? 1 : 2) : term;
    }
  }
  return y;
}

// `step` must list its axes, from 0, and their lengths.
Reference Transformed(const Array& input, const FftStep& step) {
  const bool inverse = step.kind == kIfft || step.kind == kIrfft || step.kind == kIhfft;
  Reference x = {input.type.shape, input.Values()};
  long double points = 1;
  for (int i = 0; i < step.axes.size(); ++i) {
    const bool last = i + 1 == step.axes.size();
    const std::int64_t n = step.lengths[i];
    const bool half = last && (step.kind == kRfft || step.kind == kIhfft);
    x = Dft(x, step.axes[i], n, half ? n / 2 + 1 : n, inverse,
            last && (step.kind == kIrfft || step.kind == kHfft));
    points *= n;
  }
  const bool scaled = step.norm == (inverse ? FftNorm::kBackward : FftNorm::kForward);
  for (Exact& value : x.values) {
    value /= step.norm == FftNorm::kOrtho ? std::sqrt(points) : scaled ? points : 1;
  }
  return x;
}

void ExpectClose(const Array& result, const Reference& expected) {
  ASSERT_EQ(result.type.shape, expected.shape);
  const std::vector<Exact> values = result.Values();
  long double error = 0;
  long double norm = 0;
  for (int i = 0; i < values.size(); ++i) {
    error += std::norm(values[i] - expected.values[i]);
    norm += std::norm(expected.values[i]);
  }
  const long double bound = IsDoublePrecision(result.type.dtype) ? 4e-15 : 2e-6;
  EXPECT_LE(std::sqrt(error), bound * std::sqrt(norm));
}

class Fft : public BackendTest {
 protected:
  void ExpectMatchesDefinition(const TensorType& type, const FftStep& step) {
    SCOPED_TRACE(absl::StrCat(NameOf(type.dtype), ShapeToString(type.shape), " kind ", step.kind,
                              " axes ", absl::StrJoin(step.axes, ","), " lengths ",
                              absl::StrJoin(step.lengths, ",")));
    const Array input = Array::Noise(type, random_);
    ExpectClose(Run(input, {step})[0], Transformed(input, step));
  }

  static Dtype InputFor(FftKind kind, Dtype dtype) {
    return kind == kRfft || kind == kIhfft ? PartOf(dtype) : dtype;
  }
};
SPECTRAD_ON_SMALLER_GPUS_TOO(Fft);

TEST_P(Fft, MatchesTheDefinitionOnRandomAxesKindsAndTypes) {
  for (int trial = 0; trial < 252; ++trial) {
    FftStep step = {static_cast<FftKind>(trial / 14 % 6), {}, {}, static_cast<FftNorm>(trial / 84)};
    Shape shape(Uniform(1, 5));
    for (std::int64_t& length : shape) length = Uniform(1, shape.size() > 3 ? 4 : 10);
    step.axes.resize(shape.size());
    std::iota(step.axes.begin(), step.axes.end(), 0);
    std::shuffle(step.axes.begin(), step.axes.end(), random_);
    step.axes.resize(Uniform(1, shape.size()));
    for (const int axis : step.axes)
      step.lengths.push_back(trial % 3 ? shape[axis] : Uniform(1, 6));
    ExpectMatchesDefinition({InputFor(step.kind, kDtypes[trial % 14].dtype), shape}, step);
  }
}

TEST_P(Fft, TransposesAxesLongerThanATileWithCropAndPad) {
  for (const FftKind kind : {kFft, kRfft, kIrfft}) {
    ExpectMatchesDefinition({Dtype::kFloat32, {2, 70, 45}}, {kind, {1}, {50}});
    ExpectMatchesDefinition({Dtype::kInt32, {33, 3, 40}}, {kind, {2, 0}, {70, 50}});
  }
}

TEST_P(Fft, TransformsSevenAxes) {
  for (const FftKind kind : {kIfft, kRfft, kHfft}) {
    ExpectMatchesDefinition({Dtype::kFloat64, {2, 3, 2, 3, 2, 3, 4}},
                            {kind, {6, 0, 5, 1, 4, 2, 3}, {4, 2, 3, 3, 2, 2, 4}});
  }
}

// On a GPU, these have every radix, every prime that a block takes whole, and the first that it
// does not.
TEST_P(Fft, MatchesTheDefinitionAtEveryShortLength) {
  for (std::int64_t n = 1; n <= 280; ++n) {
    for (const FftKind kind : {kFft, kIfft, kRfft, kIrfft}) {
      const Dtype dtype =
          (n / 2 + (kind == kFft)) % 2 == 0 ? Dtype::kComplex64 : Dtype::kComplex128;
      ExpectMatchesDefinition({InputFor(kind, dtype), {1 + n % 2, n}}, {kind, {1}, {n}});
    }
  }
}

TEST_P(Fft, MatchesTheDefinitionOnSeveralAxes) {
  for (const FftKind kind : {kFft, kIfft, kRfft, kIrfft, kHfft, kIhfft}) {
    for (const std::int64_t n : {54, 55, 131}) {
      ExpectMatchesDefinition({InputFor(kind, Dtype::kComplex64), {2, 37, n}},
                              {kind, {1, 2}, {37, n}});
    }
    ExpectMatchesDefinition({InputFor(kind, Dtype::kComplex128), {15, 16, 18}},
                            {kind, {0, 1, 2}, {15, 16, 18}});
  }
}

// A sum of tones has a spectrum that is known without the quadratic sums.
TEST_P(Fft, IsAccurateAtLongSmoothAndPrimeLengths) {
  for (const std::int64_t n : {44100, 65537, 2 * 100003, 3 * 5 * 5 * 7 * 7 * 81, 1 << 21}) {
    Reference signal = {{n}, std::vector<Exact>(n)};
    Reference bins = {{n / 2 + 1}, std::vector<Exact>(n / 2 + 1)};
    std::vector<Exact> roots(n);
    for (int k = 0; k < n; ++k) roots[k] = Root(k, n);
    for (int tone = 0; tone < 3; ++tone) {
      const std::int64_t k = Uniform(1, n / 2 - 1);
      const Exact amplitude = Root(Uniform(0, 99), 100);
      bins.values[k] += amplitude * (n / 2.0L);
      for (int j = 0; j < n; ++j) signal.values[j] += (amplitude * roots[j * k % n]).real();
    }
    const auto check = [&]<typename Real>(Dtype dtype, Real) {
      SCOPED_TRACE(absl::StrCat(NameOf(dtype), " ", n));
      std::vector<Real> samples(n);
      for (int j = 0; j < n; ++j) samples[j] = signal.values[j].real();
      const Array spectrum = Run(Array::Of(dtype, {n}, samples), {FftStep{kRfft}})[0];
      ExpectClose(spectrum, bins);
      ExpectClose(Run(spectrum, {FftStep{kIrfft, {}, {n}}})[0], signal);
    };
    check(Dtype::kFloat32, float{});
    check(Dtype::kFloat64, double{});
  }
}

// Between them, these shapes take every way through a GPU: one block, passes by axes, the four-step
// algorithm, Bluestein's in global memory, and cuFFT.
TEST_P(Fft, AgreesWithFftwInDoublePrecisionOnLongShapes) {
  std::vector<Shape> shapes = {{4096},       {10007},    {12167},      {14000},     {16384},
                               {27000},      {59049},    {65536},      {61 * 1009}, {2 * 19997},
                               {24, 24, 24}, {300, 500}, {45, 45, 45}, {3, 40000},  {40000, 3}};
  for (int i = 0; i < 12; ++i) {
    shapes.push_back({Uniform(2000, 90000)});
    shapes.push_back(i % 2 == 0 ? Shape{Uniform(2, 400), Uniform(2, 400)}
                                : Shape{Uniform(2, 50), Uniform(2, 50), Uniform(2, 50)});
  }
  for (int i = 0; i < 3 * shapes.size(); ++i) {
    Shape shape = shapes[i / 3];
    const auto kind = std::array{kFft, kRfft, kIrfft, kIfft, kIhfft, kHfft}[i % 6];
    const FftStep step = {
        kind, {}, {shape.begin(), shape.end()}, static_cast<FftNorm>(Uniform(0, 2))};
    const Dtype dtype = InputFor(kind, Uniform(0, 1) == 0 ? Dtype::kComplex64 : Dtype::kComplex128);
    SCOPED_TRACE(absl::StrCat(NameOf(dtype), ShapeToString(shape), " kind ", kind));
    shape.insert(shape.begin(), Uniform(1, 3));
    const Array input = Array::Noise({dtype, shape}, random_);
    const std::optional<Array> expected = RunOnCpu(input.InDoublePrecision(), {step});
    if (!expected) GTEST_SKIP() << "this build has no CPU back end";
    ExpectClose(Run(input, {step})[0], {expected->type.shape, expected->Values()});
  }
}

TEST_P(Fft, IgnoresImaginaryPartsThatARealSignalCannotHave) {
  std::vector<float> bins(2 * 4097);
  bins[0] = 1;
  for (const float imaginary : {100.0F, NAN}) {
    bins[1] = bins.back() = imaginary;
    const FftStep step = {kIrfft, {}, {8192}, FftNorm::kForward};
    EXPECT_EQ(Run(Array::Of(Dtype::kComplex64, {4097}, bins), {step})[0].As<float>(),
              std::vector<float>(8192, 1));
  }
}

TEST_P(Fft, GivesTheSameRealOutputTwiceFromANonHermitianInput) {
  const Array input = Array::Of<double>(Dtype::kComplex128, {2, 2}, {1, 1, 2, 2, 3, 3, 4, 4});
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Run(input, {FftStep{kIrfft, {0, 1}}})[0].As<double>(),
              (std::vector<double>{2.5, -0.5, -1, 0}));
  }
}

TEST_P(Fft, CropsPadsAndChains) {
  const Array ramp = Array::Of<float>(Dtype::kFloat32, {8}, {0, 1, 2, 3, 4, 5, 6, 7});
  ExpectClose(Run(ramp, {FftStep{kRfft, {}, {4}}})[0], {{3}, {6, {-2, 2}, -2}});
  const Array ones = Array::Of<float>(Dtype::kFloat32, {2}, {1, 1});
  ExpectClose(Run(ones, {FftStep{kRfft, {}, {4}, FftNorm::kOrtho},
                         FftStep{kIrfft, {}, {4}, FftNorm::kOrtho}})[0],
              {{4}, {1, 1, 0, 0}});
  ExpectMatchesDefinition({Dtype::kFloat32, {3, 2}}, {kRfft, {1, 0}, {3, 2}});
}

TEST_P(Fft, PadsAnEmptyAxisWithZeros) {
  ExpectClose(Run({{Dtype::kFloat32, {0}}, {}}, {FftStep{kFft, {}, {4}}})[0], {{4}, {0, 0, 0, 0}});
  ExpectClose(Run({{Dtype::kFloat64, {2, 0, 2}}, {}}, {FftStep{}, FftStep{kIfft, {1}, {1}}})[0],
              {{2, 1, 2}, {0, 0, 0, 0}});
}

}  // namespace
}  // namespace spectrad
