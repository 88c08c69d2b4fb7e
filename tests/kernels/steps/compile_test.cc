#include "kernels/steps/compile.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/text_proto.h"

namespace spectrad {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::int64_t kHuge = std::int64_t{1} << 40;
constexpr const char* kFloats = "dtype: DTYPE_FLOAT32";
constexpr const char* kColumns = "dtype: DTYPE_FLOAT32 column_major: true";

// `steps` is the inside of a list in protobuf's text format, and `more` any further fields.
v1::ComputeRequest RequestOf(const Shape& shape, const std::string& steps,
                             const std::string& input = kFloats, const std::string& more = "") {
  return FromText<v1::ComputeRequest>(absl::StrCat(
      "input {", input, " shape: ", ShapeToString(shape), "} steps: [", steps, "]", more));
}

Compiled MustCompile(const Shape& shape, const std::string& steps,
                     const std::string& input = kFloats, const std::string& more = "") {
  return Compile(RequestOf(shape, steps, input, more)).value();
}

std::string Refusal(const Shape& shape, const std::string& steps,
                    const std::string& input = kFloats) {
  const absl::Status status = Compile(RequestOf(shape, steps, input)).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  return std::string(status.message());
}

std::string Times(const Shape& shape, const std::string& steps = "",
                  const std::string& tensor = kFloats) {
  return absl::StrCat("{multiply {tensor {", tensor, " shape: ", ShapeToString(shape), "} steps: [",
                      steps, "]}}");
}

template <typename Kind>
int CountOf(const Program& program) {
  return std::ranges::count_if(program.primitives,
                               [](const auto& each) { return std::holds_alternative<Kind>(each); });
}

TEST(Compile, RequestsThatDifferOnlyInRowsOrDefaultsShareAProgram) {
  const Compiled one = MustCompile({1024}, "{fft {}}");
  const Compiled three = MustCompile({3, 1024}, "{fft {axes: 1 lengths: -1}}");
  const Compiled ten = MustCompile({2, 5, 1024}, "{fft {lengths: 1024}}");
  const Compiled columns = MustCompile({1024, 7}, "{fft {axes: 0}}", kColumns);
  EXPECT_THAT((std::vector{one.rows, three.rows, ten.rows, columns.rows}),
              ElementsAre(1, 3, 10, 7));
  EXPECT_TRUE(three.program == one.program);
  EXPECT_TRUE(ten.program == one.program);
  EXPECT_TRUE(columns.program == one.program);
}

TEST(Compile, DifferentWorkOfTheSameSizeAndCostHasADifferentHash) {
  std::vector<std::size_t> hashes;
  for (const char* steps :
       {"{fft {}}", "{fft {norm: NORM_ORTHO}}", "{fft {kind: KIND_IFFT}}", "{top_k {k: 1}}",
        "{top_k {k: 1 smallest: true}}", "{welch {segments {length: 8}}}",
        "{welch {segments {length: 8 window: WINDOW_BOXCAR}}}"}) {
    const std::size_t hash = MustCompile({8}, steps).program.hash;
    EXPECT_EQ(std::ranges::count(hashes, hash), 0) << steps;
    hashes.push_back(hash);
  }
}

TEST(Compile, HeightAndSampleRateTravelAsDataAndSplitNoBatch) {
  const Compiled plain = MustCompile({512}, "{welch {}}, {peaks {k: 1}}");
  const Compiled tuned =
      MustCompile({512}, "{welch {segments {sample_rate: 2}}}, {peaks {k: 1 height: 2}}");
  EXPECT_TRUE(tuned.program == plain.program);
  ASSERT_EQ(tuned.feeds.size(), 3);
  EXPECT_THAT(plain.feeds[1].scalars, ElementsAre(1));
  EXPECT_THAT(tuned.feeds[1].scalars, ElementsAre(2));
  EXPECT_THAT(tuned.feeds[2].scalars, ElementsAre(2));
}

std::string Binary(const std::string& function, const std::string& operand) {
  return absl::StrCat("{binary {function: FUNCTION_", function, " operand {", operand, "}}}");
}

TEST(Compile, AChainOfPointwiseStepsIsOnePassAndItsScalarsAreOneInput) {
  const Compiled compiled = MustCompile(
      {5, 3, 8},
      absl::StrCat("{cast {dtype: DTYPE_FLOAT32}}, ", Binary("MAXIMUM", "scalar: 4"), ", ",
                   Times({3, 1}), ", {elementwise: ELEMENTWISE_LOG name: 'log'}, ",
                   "{load {tensor {dtype: DTYPE_FLOAT32 shape: 8}}}, ",
                   Binary("SUBTRACT", "source: 'log'"), ", ", Binary("LESS", "scalar: 4")),
      "dtype: DTYPE_INT16");
  EXPECT_EQ(compiled.program.primitives.size(), 1);
  EXPECT_EQ(compiled.rows, 15);
  ASSERT_EQ(compiled.feeds.size(), 4);
  EXPECT_THAT(compiled.feeds[1].scalars, ElementsAre(4, 4));
}

TEST(Compile, ViewsAndUnusedIndicesNeedNoWork) {
  const Compiled compiled =
      MustCompile({4, 64},
                  "{take {indices {scalar: 99}}}, {source: 'input' frames {length: 8 hop: 4}}, "
                  "{transpose {axes: [0, 2, 1]}}, {reshape {shape: [4, 1, 8, 15]}}, "
                  "{pad {axis: 1 after: 2 mode: MODE_EDGE}}");
  EXPECT_EQ(compiled.program.primitives.size(), 1);
  EXPECT_EQ(compiled.rows, 4);
  EXPECT_THAT(compiled.checks, IsEmpty());
}

TEST(Compile, LoadedTensorsThatShareALeadingAxisAreRows) {
  const auto compile = [](std::int64_t rows) {
    return MustCompile({rows, 8},
                       absl::StrCat("{load {tensor {", kFloats, " shape: [", rows,
                                    ", 2]}}}, {concatenate {operands {source: 'input'}}}"));
  };
  EXPECT_EQ(compile(7).rows, 7);
  EXPECT_TRUE(compile(7).program == compile(1).program);
}

TEST(Compile, BranchesComputeWhatTheyHaveInCommonOnce) {
  const auto segments = [](const std::string& second_welch) {
    const std::string branches = absl::StrCat(
        "branches {steps: [{welch {segments {sample_rate: 8}}}]} branches {steps: [{welch {",
        second_welch, "}}, {peaks {k: 3}}]}");
    return CountOf<Segments>(MustCompile({4096}, "", kFloats, branches).program);
  };
  EXPECT_EQ(segments("segments {sample_rate: 8}"), 1);
  EXPECT_EQ(segments("segments {sample_rate: 9}"), 2);
  EXPECT_EQ(segments("segments {sample_rate: 8} reduction: REDUCTION_MAX"), 2);
}

TEST(Compile, WorkAndOperandsThatNoResultNeedsAreDropped) {
  const Compiled compiled = MustCompile(
      {64}, "", kFloats,
      absl::StrCat("branches {steps: [{fft {}}, ", Times({64}), ", {top_k {k: 0}}]} branches {}"));
  EXPECT_THAT(compiled.program.primitives, IsEmpty());
  EXPECT_EQ(compiled.feeds.size(), 1);
}

TEST(Compile, PipelinesShareAProgramWhetherTheirOperandIsBroadcastOrNot) {
  const auto compile = [](const Shape& shape, const Shape& operand, const Shape& reshaped) {
    return MustCompile(shape, absl::StrCat(Times(operand, "{fft {}}"),
                                           ", {reshape {shape: ", ShapeToString(reshaped),
                                           "}}, {welch {segments {length: 8}}}, "
                                           "{reduce {axis: -2}}, {peaks {k: 2}}"));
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
  EXPECT_EQ(MustCompile({3, 5, 8}, "{elementwise: ELEMENTWISE_ABS}").rows, 15);
  EXPECT_EQ(MustCompile({3, 5, 8}, "{reduce {axis: 1}}").rows, 3);
  EXPECT_EQ(MustCompile({3, 5, 8}, "{reshape {shape: [15, 8]}}").rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, Times({2, 1, 8})).rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, Times({3, 8}, "{fft {axes: 0}}")).rows, 1);
  EXPECT_EQ(MustCompile({3, 8}, Times({3, 8}, "", kColumns)).rows, 1);
}

TEST(Compile, AnOperandsOwnOperandCanBringTheRows) {
  const std::string inner = Times({3, 8}) + ", {reshape {shape: [3, 2, 4]}}";
  EXPECT_EQ(MustCompile({3, 2, 4}, Times({1, 8}, inner)).rows, 3);
}

TEST(Compile, ALargeOperandIsNotRepeatedForSmallRowsHoweverFewTheyAre) {
  for (const std::int64_t rows : {2, 1000}) {
    EXPECT_EQ(MustCompile({rows, 2}, Times({1 << 20}, "{reduce {}}")).rows, 1);
  }
}

TEST(Compile, RowAxesAreThoseThatReachEveryResult) {
  const auto lengths = [](const Compiled& compiled) {
    std::vector<std::int64_t> found;
    found.reserve(compiled.row_axes.size());
    for (const RowAxis& axis : compiled.row_axes) found.push_back(axis.length);
    return found;
  };
  EXPECT_THAT(lengths(MustCompile({3, 1, 5, 8}, "{fft {axes: 2}}")), ElementsAre(3, 8));
  EXPECT_THAT(lengths(MustCompile({3, 1, 5, 8}, "{fft {axes: 2}}", kColumns)), ElementsAre(8, 3));
  EXPECT_THAT(lengths(MustCompile({8}, Times({6, 8}) + ", {fft {}}")), ElementsAre(6));
  EXPECT_THAT(lengths(MustCompile({3, 8}, "{top_k {k: 0}}")), ElementsAre(3));
  EXPECT_THAT(lengths(MustCompile({3, 8}, "{fft {}}", kFloats,
                                  "branches {} branches {steps {reduce {axis: 0}}}")),
              IsEmpty());
}

TEST(Compile, AMeanOverAGibibyteNeedsLittleMoreThanTheSignal) {
  constexpr std::int64_t kSamples = 1 << 30;
  for (const char* reduction : {"REDUCTION_MEAN", "REDUCTION_MAX"}) {
    const std::string welch =
        absl::StrCat("{welch {segments {length: 1000 overlap: 900} reduction: ", reduction, "}}");
    const Program program = MustCompile({kSamples}, welch, "dtype: DTYPE_INT8").program;
    EXPECT_LT(program.bytes(), kSamples + kSamples / 32);
    EXPECT_LT(program.cost, 2e12);
  }
}

TEST(Compile, DenseTransformsNeedNoGather) {
  for (const char* input :
       {"dtype: DTYPE_COMPLEX64", "dtype: DTYPE_COMPLEX64 column_major: true"}) {
    EXPECT_EQ(MustCompile({4, 5, 6}, "{fft {axes: [0, 1, 2]}}", input).program.primitives.size(),
              1);
  }
}

TEST(Compile, LongPipelinesReuseTheirBuffers) {
  const std::string steps = absl::StrJoin(std::vector<std::string>(32, "{fft {}}"), ", ");
  EXPECT_EQ(MustCompile({64}, steps, "dtype: DTYPE_COMPLEX64").program.bytes(), 2 * 64 * 8);
}

TEST(Compile, EmptyResultsNeedNoWork) {
  for (const char* step : {"{top_k {k: 0}}", "{fft {axes: 0}}"}) {
    const Compiled compiled = MustCompile({kHuge, 0}, step);
    EXPECT_EQ(compiled.rows, 0);
    EXPECT_EQ(compiled.results[0].type.shape, (Shape{kHuge, 0}));
  }
}

TEST(Compile, SizesBeyond64BitsSaturate) {
  const Program program =
      MustCompile({2, 2}, absl::StrCat("{fft {lengths: [", kHuge, ", ", kHuge, "]}}")).program;
  EXPECT_EQ(program.cost, kTooLarge);
  EXPECT_EQ(program.bytes(), kTooLarge);
}

TEST(Compile, RefusalsNameTheFieldAndItsValue) {
  EXPECT_EQ(Compile(RequestOf({4, 8}, "{top_k {k: 9}}"), /*single_step=*/true).status().message(),
            "options.k is 9, but axis -1 of shape [4, 8] has 8 elements");
  EXPECT_THAT(Refusal({4}, "{top_k {k: -1}}"), HasSubstr("steps[0].top_k.k is -1"));
  EXPECT_THAT(Refusal({4}, "{fft {}}, {fft {axes: 1}}"),
              HasSubstr("steps[1].fft.axes names axis 1"));
  EXPECT_THAT(Refusal({2, 2}, "{fft {axes: [0, 0]}}"), HasSubstr("distinct"));
  EXPECT_THAT(Refusal({2, 2}, "{fft {axes: [1, -1]}}"), HasSubstr("distinct"));
  EXPECT_THAT(Refusal({4}, "{fft {lengths: 0}}"), HasSubstr("lengths[0] is 0"));
  EXPECT_THAT(Refusal({4}, "{fft {lengths: [2, 2]}}"), HasSubstr("lengths has 2 entries"));
  EXPECT_THAT(Refusal({2, 1}, "{fft {kind: KIND_IRFFT axes: [0, 1]}}"), HasSubstr("would be 0"));
  EXPECT_THAT(Refusal({4}, "{fft {kind: KIND_RFFT}}", "dtype: DTYPE_COMPLEX_INT8"),
              HasSubstr("real input"));
}

}  // namespace
}  // namespace spectrad
