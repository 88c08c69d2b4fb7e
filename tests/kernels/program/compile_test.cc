#include "kernels/program/compile.h"

#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace spectrad {
namespace {

using ::testing::HasSubstr;

constexpr std::int64_t kHuge = std::int64_t{1} << 40;

Compiled MustCompile(const Shape& shape, std::vector<Step> steps, bool column_major = false,
                     Dtype dtype = Dtype::kFloat32) {
  return Compile({{{dtype, shape}, column_major}, std::move(steps)}).value();
}

std::string Refusal(const Shape& shape, std::vector<Step> steps, Dtype dtype = Dtype::kFloat32) {
  const absl::Status status = Compile({{{dtype, shape}}, std::move(steps)}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

TEST(Compile, RequestsThatDifferOnlyInRowsOrDefaultsShareAProgram) {
  const Compiled one = MustCompile({1024}, {FftStep{}});
  const Compiled three = MustCompile({3, 1024}, {FftStep{.axes = {1}, .lengths = {-1}}});
  const Compiled ten = MustCompile({2, 5, 1024}, {FftStep{.lengths = {1024}}});
  const Compiled columns = MustCompile({1024, 7}, {FftStep{.axes = {0}}}, true);
  EXPECT_THAT((std::vector{one.rows, three.rows, ten.rows, columns.rows}),
              ::testing::ElementsAre(1, 3, 10, 7));
  EXPECT_TRUE(three.program == one.program);
  EXPECT_TRUE(ten.program == one.program);
  EXPECT_TRUE(columns.program == one.program);
}

TEST(Compile, DifferentWorkGivesDifferentPrograms) {
  const Program plain = MustCompile({8}, {FftStep{}}).program;
  EXPECT_FALSE(MustCompile({8}, {FftStep{.norm = FftNorm::kOrtho}}).program == plain);
  EXPECT_FALSE(MustCompile({8}, {FftStep{.kind = FftKind::kIfft}}).program == plain);
  EXPECT_FALSE(MustCompile({7}, {FftStep{.lengths = {8}}}).program == plain);
  EXPECT_FALSE(MustCompile({8}, {FftStep{}}, false, Dtype::kInt16).program == plain);
}

Step TimesTensor(const Shape& shape, std::vector<Step> steps = {}, bool column_major = false) {
  return MultiplyStep{{{{Dtype::kFloat32, shape}, column_major, 1}, std::move(steps)}};
}

TEST(Compile, PipelinesShareAProgramWhetherTheirOperandIsBroadcastOrNot) {
  const auto compile = [](const Shape& shape, const Shape& operand, const Shape& reshaped) {
    return MustCompile(
        shape, {TimesTensor(operand, {FftStep{}}), ReshapeStep{reshaped}, WelchStep{{.length = 8}},
                ReduceStep{.axis = -2}, PeaksStep{.k = 2}});
  };
  const Compiled one = compile({64}, {64}, {2, 32});
  const Compiled broadcast = compile({3, 5, 64}, {3, 1, 64}, {3, 5, 2, -1});
  const Compiled own = compile({7, 64}, {7, 64}, {-1, 2, 32});
  EXPECT_TRUE(broadcast.program == one.program);
  EXPECT_TRUE(own.program == one.program);
  EXPECT_EQ(broadcast.rows, 15);
  ASSERT_EQ(broadcast.feeds[1].axes.size(), 2);
  EXPECT_EQ(broadcast.feeds[1].axes[0].stride, 1);
  EXPECT_EQ(broadcast.feeds[1].axes[1].stride, 0);
  EXPECT_TRUE(own.feeds[1].axes.empty());
}

TEST(Compile, RowsEndWhereAStepOrAnOperandTiesThemTogether) {
  EXPECT_EQ(MustCompile({3, 5, 8}, {ElementwiseStep{Function::kAbs}}).rows, 15);
  EXPECT_EQ(MustCompile({3, 5, 8}, {ReduceStep{.axis = 1}}).rows, 3);
  EXPECT_EQ(MustCompile({3, 5, 8}, {ReshapeStep{{15, 8}}}).rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, {TimesTensor({2, 1, 8})}).rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, {TimesTensor({3, 8}, {FftStep{.axes = {0}}})}).rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, {TimesTensor({3, 8}, {}, true)}).rows, 1);
  // A large operand is not sent again with each of many small rows.
  EXPECT_EQ(MustCompile({1000, 2}, {TimesTensor({1 << 20}, {ReduceStep{}})}).rows, 1);
}

TEST(Compile, AMeanOverAGibibyteNeedsLittleMoreThanTheSignal) {
  constexpr std::int64_t kSamples = 1 << 30;
  for (const Reduction reduction : {Reduction::kMean, Reduction::kMax}) {
    const WelchStep welch = {{.length = 1000, .overlap = 900}, reduction};
    const Program program = MustCompile({kSamples}, {welch}, false, Dtype::kInt8).program;
    EXPECT_LT(program.bytes(), kSamples + kSamples / 32);
    EXPECT_LT(program.cost, 2e12);
  }
}

TEST(Compile, DenseTransformsNeedNoGather) {
  const FftStep all = {.axes = {0, 1, 2}};
  for (const bool column_major : {false, true}) {
    const Program program = MustCompile({4, 5, 6}, {all}, column_major, Dtype::kComplex64).program;
    EXPECT_EQ(program.primitives.size(), 1);
  }
}

TEST(Compile, LongPipelinesReuseTheirBuffers) {
  const std::vector<Step> steps(32, FftStep{});
  EXPECT_EQ(MustCompile({64}, steps, false, Dtype::kComplex64).program.bytes(), 2 * 64 * 8);
}

TEST(Compile, EmptyResultsNeedNoWork) {
  for (const Step& step : {Step{TopKStep{.k = 0}}, Step{FftStep{.axes = {0}}}}) {
    const Compiled compiled = MustCompile({kHuge, 0}, {step});
    EXPECT_EQ(compiled.rows, 0);
    EXPECT_EQ(compiled.results[0].type.shape, (Shape{kHuge, 0}));
  }
}

TEST(Compile, SizesBeyond64BitsSaturate) {
  const Program program = MustCompile({2, 2}, {FftStep{.lengths = {kHuge, kHuge}}}).program;
  EXPECT_EQ(program.cost, kTooLarge);
  EXPECT_EQ(program.bytes(), kTooLarge);
}

TEST(Compile, RefusalsNameTheFieldAndItsValue) {
  EXPECT_EQ(Compile({{{Dtype::kFloat32, {4, 8}}}, {TopKStep{.k = 9}}, {}, true}).status().message(),
            "options.k is 9, but axis -1 of shape [4, 8] has 8 elements");
  EXPECT_THAT(Refusal({4}, {TopKStep{.k = -1}}), HasSubstr("steps[0].top_k.k is -1"));
  EXPECT_THAT(Refusal({4}, {FftStep{}, FftStep{.axes = {1}}}),
              HasSubstr("steps[1].fft.axes names axis 1"));
  EXPECT_THAT(Refusal({2, 2}, {FftStep{.axes = {0, 0}}}), HasSubstr("distinct"));
  EXPECT_THAT(Refusal({2, 2}, {FftStep{.axes = {1, -1}}}), HasSubstr("distinct"));
  EXPECT_THAT(Refusal({4}, {FftStep{.lengths = {0}}}), HasSubstr("lengths[0] is 0"));
  EXPECT_THAT(Refusal({4}, {FftStep{.lengths = {2, 2}}}), HasSubstr("lengths has 2 entries"));
  EXPECT_THAT(Refusal({2, 1}, {FftStep{FftKind::kIrfft, {0, 1}}}), HasSubstr("would be 0"));
  EXPECT_THAT(Refusal({4}, {FftStep{FftKind::kRfft}}, Dtype::kComplexInt8),
              HasSubstr("real input"));
  EXPECT_THAT(Refusal({4}, {TopKStep{.k = 1}, FftStep{}}), HasSubstr("steps[1].fft follows top_k"));
}

}  // namespace
}  // namespace spectrad
