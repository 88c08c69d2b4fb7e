// Steps that are fused into a transform against the same steps apart.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

class Fusion : public BackendTest {
 protected:
  // A window's own primitive does not count. For the run apart, each step is a request.
  void ExpectOnePrimitiveWithTheSameBits(const TensorType& type,
                                         const std::vector<std::string>& texts) {
    SCOPED_TRACE(
        absl::StrCat(NameOf(type.dtype), ShapeToString(type.shape), absl::StrJoin(texts, ", ")));
    const std::vector<Step> steps = StepsOf(absl::StrJoin(texts, ", "));
    const Program program = CompileSteps(type, steps).value().program;
    EXPECT_EQ(std::ranges::count_if(
                  program.primitives,
                  [](const Primitive& each) { return !std::holds_alternative<Window>(each); }),
              1);
    const Array input = Array::Noise(type, random_);
    Array apart = input;
    for (const Step& step : steps) apart = Run(apart, {step})[0];
    EXPECT_TRUE(Run(input, steps)[0].bytes == apart.bytes);
  }

  static std::string Does(const char* function) {
    return absl::StrCat("{elementwise: ELEMENTWISE_", function, "}");
  }
};
SPECTRAD_ON_SMALLER_GPUS_TOO(Fusion);

// They fit a block, need Bluestein's algorithm in one, need two passes, and need both.
constexpr std::int64_t kLengths[] = {6, 375, 400, 1021, 4096, 48000, 30011};

TEST_P(Fusion, TakesConversionsPaddingAndPointwiseStepsIntoATransform) {
  for (const std::int64_t n : kLengths) {
    for (const Dtype dtype : {Dtype::kFloat32, Dtype::kFloat64}) {
      ExpectOnePrimitiveWithTheSameBits(
          {dtype, {3, n}},
          {"{multiply {scalar: 0.3}}", "{fft {kind: KIND_RFFT}}", Does("POWER"), Does("DECIBELS")});
    }
    ExpectOnePrimitiveWithTheSameBits({Dtype::kComplexInt16, {3, n - 2}},
                                      {Does("CONJ"), absl::StrCat("{fft {lengths: ", n, "}}"),
                                       "{slice {start: 1 stop: -2}}", Does("ANGLE")});
  }
}

TEST_P(Fusion, MakesOneTransformOfTheWaysThereAndBack) {
  for (const std::int64_t n : kLengths) {
    ExpectOnePrimitiveWithTheSameBits({Dtype::kComplex64, {3, n}},
                                      {"{fft {}}", Does("UNIT"), "{fft {kind: KIND_IFFT}}"});
    ExpectOnePrimitiveWithTheSameBits({Dtype::kFloat64, {3, n}},
                                      {"{fft {kind: KIND_RFFT}}", Does("CONJ"),
                                       absl::StrCat("{fft {kind: KIND_IRFFT lengths: ", n, "}}")});
  }
  for (const Shape& shape : {Shape{2, 5, 6, 7}, {2, 36, 40, 45}}) {
    ExpectOnePrimitiveWithTheSameBits(
        {Dtype::kComplex128, shape},
        {"{fft {kind: KIND_IFFT axes: [1, 2, 3]}}", Does("UNIT"), "{fft {axes: [1, 2, 3]}}"});
  }
}

TEST_P(Fusion, TakesTheLongestChainIntoTheLongestTask) {
  std::vector<std::string> steps = {"{fft {kind: KIND_RFFT}}"};
  for (int i = 0; i < Chain::kMaxArguments; ++i) {
    steps.push_back(absl::StrCat("{multiply {scalar: ", i + 1.1, "}}"));
    steps.push_back(Does("CONJ"));
  }
  steps.emplace_back("{fft {kind: KIND_IRFFT}}");
  ExpectOnePrimitiveWithTheSameBits({Dtype::kFloat32, {3, 2 * 1021}}, steps);
}

TEST_P(Fusion, FoldsAMaximumOrAMinimumAsItStores) {
  for (const std::int64_t n : kLengths) {
    ExpectOnePrimitiveWithTheSameBits({Dtype::kComplex64, {3, n}},
                                      {"{fft {}}", Does("CONJ"), "{fft {kind: KIND_IFFT}}",
                                       Does("ABS"), "{reduce {reduction: REDUCTION_MAX}}"});
    ExpectOnePrimitiveWithTheSameBits(
        {Dtype::kFloat64, {3, n}},
        {"{fft {kind: KIND_RFFT}}", Does("REAL"), "{reduce {reduction: REDUCTION_MIN}}"});
  }
}

// The ports are small enough for a GPU's staging, and the work is too much for one launch.
TEST_P(Fusion, FoldsEveryRowOfALongPaddedBatch) {
  constexpr int kRows = 8300;
  const Array ones = Array::Of(Dtype::kFloat64, {kRows, 2}, std::vector<double>(2 * kRows, 1));
  const auto steps = StepsOf(absl::StrCat("{fft {lengths: 1080}}, ", Does("REAL"),
                                          ", {reduce {reduction: REDUCTION_MAX}}"));
  for (const double largest : Run(ones, steps)[0].As<double>()) ASSERT_NEAR(largest, 2, 1e-12);
}

// A step from one of a thread's points to the next would take more than 32 bits in the operand.
TEST_P(Fusion, MultipliesAFewBinsByPointsThatLieFarApart) {
  constexpr int kApart = 600000;
  std::vector<float> samples(4 * kApart);
  for (int i = 0; i < 4; ++i) samples[i * kApart] = i + 1;
  const auto steps =
      StepsOf(absl::StrCat("{fft {lengths: 65536}}, {slice {start: 30000 stop: 30004}}, "
                           "{multiply {source: 'input' steps {slice {step: ",
                           kApart, "}}}}"));
  const Array input = Array::Of(Dtype::kFloat32, {4 * kApart}, samples);
  const std::vector<Exact> products = Run(input, steps)[0].Values();
  for (int i = 0; i < 4; ++i) EXPECT_LE(std::abs(products[i] - Exact(i + 1)), 1e-5);
}

TEST_P(Fusion, TakesPointwiseStepsIntoASpectrogram) {
  for (const std::int64_t n : kLengths) {
    ExpectOnePrimitiveWithTheSameBits(
        {Dtype::kFloat32, {2, 3 * n}},
        {absl::StrCat("{spectrogram {segments {length: ", n, "}}}"), Does("DECIBELS")});
  }
}

}  // namespace
}  // namespace spectrad
