// A lane can stop, or wait for its turn, in the middle of every primitive that can take long.

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/kernels/backend_fixture.h"
#include "tests/kernels/text_proto.h"

namespace spectrad {
namespace {

// One row, whose turn is over whenever the lane asks.
class InterruptedBatch final : public ArrayBatch {
 public:
  // It is abandoned from question number `patience` on.
  InterruptedBatch(const Compiled& compiled, const Array& input, std::vector<Array>& outputs,
                   std::int64_t patience, std::function<void()> between_turns)
      : ArrayBatch(compiled, input, outputs),
        patience_(patience),
        between_turns_(std::move(between_turns)) {}

  bool Abandoned() override { return questions_++ >= patience_; }
  bool TurnIsOver() override { return true; }
  void AwaitTurn() override { between_turns_(); }

  std::int64_t questions() const { return questions_; }

 private:
  const std::int64_t patience_;
  const std::function<void()> between_turns_;
  std::atomic<std::int64_t> questions_ = 0;
};

class LongRow : public BackendTest {
 protected:
  bool OnGpu() const { return GetParam() == "cuda"; }

  // Runs the steps whole; then with other work between their turns; then abandoned at some points.
  void ExpectInterruptible(const TensorType& type, const std::vector<Step>& steps) {
    const Array input = Array::Noise(type, random_);
    const std::vector<Array> whole = Run(input, steps);
    const Compiled compiled = CompileSteps(type, steps).value();
    const Program& program = compiled.program;
    const Plans plans = plans_->Build(program).value();
    const std::unique_ptr<Lane> lane = backend_->NewLane().value();
    const Array other = Array::Noise({Dtype::kComplex64, {1 << 15}}, random_);

    std::vector<Array> outputs = whole;
    for (Array& output : outputs) std::ranges::fill(output.bytes, std::byte{0xff});
    int turns = 0;
    InterruptedBatch paused(compiled, input, outputs, kTooLarge, [&] {
      if (++turns < 20) Run(other, {FftStep{}});
    });
    ASSERT_EQ(lane->Run(program, plans, paused), absl::OkStatus());
    for (int i = 0; i < whole.size(); ++i) EXPECT_TRUE(outputs[i].bytes == whole[i].bytes);
    // More often than between the primitives and around the copies.
    const std::int64_t outside = OnGpu() ? 0 : program.primitives.size() + 4;
    EXPECT_GT(paused.questions(), outside + 2);

    for (int fifths = 0; fifths < 4; ++fifths) {
      InterruptedBatch abandoned(compiled, input, outputs, paused.questions() * fifths / 5, [] {});
      EXPECT_EQ(lane->Run(program, plans, abandoned).code(), absl::StatusCode::kCancelled);
    }
  }
};
SPECTRAD_ON_BOTH_BACKENDS(LongRow);

TEST_P(LongRow, Transforms) {
  for (const std::int64_t n : {1 << 19, 3 * 3 * 5 * 7 * 11 * 13 * 7, 100'003}) {
    const std::int64_t points = OnGpu() ? 64 * n : n;
    ExpectInterruptible({Dtype::kComplex64, {8}}, {FftStep{FftKind::kIrfft, {}, {points}}});
  }
  const std::int64_t rows = OnGpu() ? 40'000 : 600;
  ExpectInterruptible({Dtype::kFloat32, {2, 2}}, {FftStep{FftKind::kRfft, {0, 1}, {rows, 1000}}});
}

TEST_P(LongRow, Segments) {
  for (const std::int64_t length : {1000, 1024}) {
    const std::int64_t n = OnGpu() ? 1 << 23 : 1 << 13;
    const SegmentOptions options = {.length = length, .overlap = length - 1};
    ExpectInterruptible({Dtype::kInt8, {n}}, {WelchStep{options}});
  }
}

TEST_P(LongRow, ASegmentAndAWindowThatAreLongThemselves) {
  const std::int64_t length = OnGpu() ? 1 << 25 : 1 << 19;
  const SegmentOptions options = {.length = length, .detrend = Detrend::kLinear};
  ExpectInterruptible({Dtype::kFloat32, {length}}, {WelchStep{options}});
}

TEST_P(LongRow, SelectionsAndPeaks) {
  const std::int64_t n = OnGpu() ? 1 << 24 : 1 << 20;
  ExpectInterruptible({Dtype::kFloat32, {n}}, {TopKStep{.k = 100}});
  ExpectInterruptible({Dtype::kFloat32, {n}}, {TopKStep{.k = n / 2, .unsorted = true}});
  ExpectInterruptible({Dtype::kFloat32, {n}}, {PeaksStep{.k = n / 8, .distance = 4}});
}

TEST_P(LongRow, Filters) {
  // Each operand is cut from the input.
  const auto part = [](int length, const std::string& shape) {
    return absl::StrCat("source: 'input' steps {slice {stop: ", length,
                        "}} steps {reshape {shape: ", shape, "}}");
  };
  const TensorType type = {Dtype::kFloat32, {OnGpu() ? 1 << 24 : 1 << 18}};
  ExpectInterruptible(type, {FromText<Step>("upfirdn {taps {" + part(1024, "-1") + "} down: 2}")});
  ExpectInterruptible(type,
                      {FromText<Step>("reshape {shape: [-1, 128]}"),
                       FromText<Step>("matmul {" + part(1 << 17, "[128, -1]") + "}"),
                       FromText<Step>("reshape {shape: -1}"), FromText<Step>("slice {step: 99}")});
  // Random sections are unstable, but the bits of infinities and NaN are the same each time too.
  ExpectInterruptible({Dtype::kFloat32, {1 << 16}},
                      {FromText<Step>("sosfilt {sections {" + part(6 * 24, "[-1, 6]") + "}}")});
}

}  // namespace
}  // namespace spectrad
