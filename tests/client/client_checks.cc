// The C++ client over gRPC against real servers, which clients/test_cpp.py starts. WHOLE_SERVER has
// the default limits, and SMALL_SERVER takes messages of 4,096 bytes. A result that came from the
// second in pieces must have the bits that the first gives in one. CHEAP_SERVER is like the second,
// with a --max_request_cost of 100,000.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/client.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "kernels/tensor/shape.h"

namespace spectrad {
namespace {

using Lengths = std::vector<std::int64_t>;
using Steps = std::vector<v1::Step>;

// Each text is one step in protobuf's text format.
Steps Parse(const std::vector<std::string>& texts) {
  Steps steps;
  for (const std::string& text : texts) {
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &steps.emplace_back())) << text;
  }
  return steps;
}

void ExpectSameTensor(const Tensor& actual, const Tensor& expected) {
  EXPECT_EQ(actual.dtype(), expected.dtype());
  EXPECT_EQ(actual.shape(), expected.shape());
  EXPECT_EQ(actual.column_major(), expected.column_major());
  EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()));
}

void ExpectSame(const absl::StatusOr<Client::Result>& actual, const Client::Result& expected) {
  ASSERT_EQ(actual.status(), absl::OkStatus());
  ExpectSameTensor(actual->output, expected.output);
  for (const auto places : {&Client::Result::indices, &Client::Result::positions}) {
    const std::optional<Tensor>& found = *actual.*places;
    const std::optional<Tensor>& wanted = expected.*places;
    ASSERT_EQ(found.has_value(), wanted.has_value());
    if (found && wanted) ExpectSameTensor(*found, *wanted);
  }
}

v1::Refusal::Reason ReasonFor(const absl::Status& status) {
  return RefusalOf(status).value_or(v1::Refusal()).reason();
}

class PiecesTest : public testing::Test {
 protected:
  static Client Connect(const char* variable) {
    const char* address = std::getenv(variable);
    return Client::Create(address != nullptr ? address : variable, {.shared_memory = false})
        .value();
  }

  Tensor Noise(const Lengths& shape, bool column_major = false) {
    std::vector<float> elements(ElementCount(shape));
    for (float& element : elements) element = std::normal_distribution<float>()(random_);
    const std::string bytes(reinterpret_cast<const char*>(elements.data()), 4 * elements.size());
    return Tensor::Create(Dtype::kFloat32, shape, bytes, column_major).value();
  }

  // Gives the step's operand a tensor of noise.
  v1::Step WithOperand(const std::string& text, const Lengths& shape, bool column_major = false) {
    v1::Step step = Parse({text})[0];
    v1::Operand* operand = step.has_multiply()       ? step.mutable_multiply()
                           : step.has_make_complex() ? step.mutable_make_complex()
                                                     : step.mutable_convolve()->mutable_kernel();
    *operand->mutable_tensor() = ToProto(Noise(shape, column_major).view());
    return step;
  }

  void ExpectCut(const Lengths& shape, const Steps& steps) {
    for (const bool column_major : {false, true}) {
      SCOPED_TRACE(absl::StrCat(ShapeToString(shape), column_major ? " column-major" : ""));
      const Tensor input = Noise(shape, column_major);
      ExpectSame(small_.Compute(input.view(), steps), whole_.Compute(input.view(), steps).value());
    }
  }

  void ExpectNotCut(const Lengths& shape, const Steps& steps) {
    const absl::Status status = small_.Compute(Noise(shape).view(), steps).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
    const v1::Refusal refusal = RefusalOf(status).value_or(v1::Refusal());
    EXPECT_EQ(refusal.reason(), v1::Refusal::REASON_MESSAGE_LIMIT) << status;
    EXPECT_GT(refusal.size(), 4096);
    EXPECT_EQ(refusal.limit(), 4096);
  }

  int Below(int limit) { return std::uniform_int_distribution(0, limit - 1)(random_); }

  // Often invalid for the shape that it meets.
  v1::Step AnyStep(const Lengths& shape) {
    const int axis = Below(2 * shape.size()) - shape.size();
    Lengths operand(shape.begin() + Below(shape.size()), shape.end());
    for (std::int64_t& length : operand) length = Below(3) == 0 ? 1 : length;
    if (Below(4) == 0) operand.insert(operand.begin(), 1 + Below(2));
    const std::vector<std::string> plain = {
        absl::StrCat("fft { axes: ", axis, " }"),
        absl::StrCat("shift { axes: ", axis, " }"),
        absl::StrCat("reduce { axis: ", axis, " }"),
        absl::StrCat("slice { axis: ", axis, " step: -2 }"),
        absl::StrCat("top_k { axis: ", axis, " k: 2 }"),
        "fft { lengths: [4, 8] }",
        "elementwise: ELEMENTWISE_ABS",
        "spectrogram { segments { length: 4 } }",
        "welch { segments { length: 4 } }",
        "peaks { k: 2 }",
        "reshape { shape: [2, -1] }",
        absl::StrCat("reshape { shape: [", shape[0], ", 2, -1] }"),
    };
    const std::vector<std::string> binary = {
        "multiply {}",
        "make_complex {}",
        "convolve { mode: MODE_SAME }",
        absl::StrCat("multiply { steps { shift { axes: ", axis, " } } }"),
        absl::StrCat("multiply { steps { reduce { axis: ", axis, " } } }"),
    };
    if (Below(3) == 0) return WithOperand(binary[Below(binary.size())], operand, Below(2) == 0);
    return Parse({plain[Below(plain.size())]})[0];
  }

  std::mt19937 random_;
  const Client whole_ = Connect("WHOLE_SERVER");
  const Client small_ = Connect("SMALL_SERVER");
};

TEST_F(PiecesTest, FftAndTopKAreCut) {
  const Tensor input = Noise({700, 64});
  ExpectSame(small_.Fft(input.view()), whole_.Fft(input.view()).value());
  v1::TopKOptions options;
  options.set_k(3);
  options.set_axis(0);
  ExpectSame(small_.TopK(input.view(), options), whole_.TopK(input.view(), options).value());
}

TEST_F(PiecesTest, ASmallRequestWithALargeResponseIsCut) {
  ExpectCut({9, 4}, Parse({"fft { lengths: 200 }"}));
}

TEST_F(PiecesTest, ARowThatIsStillTooLargeIsCutAgain) {
  ExpectCut({2, 3, 40, 32}, Parse({"fft {}"}));
  ExpectCut({30, 32, 30}, Parse({"fft { axes: 1 }"}));
}

TEST_F(PiecesTest, RowsAreFollowedThroughStepsThatAddAndRemoveAxes) {
  ExpectCut({3, 50, 64}, Parse({"spectrogram { segments { length: 16 } }", "reduce { axis: 0 }",
                                "reduce { axis: 1 }", "peaks { k: 2 }"}));
  ExpectCut({50, 32}, {WithOperand("multiply {}", {2, 1, 32})});
}

TEST_F(PiecesTest, AnOperandIsCutWithTheInputOrSentWithEachPiece) {
  ExpectCut({50, 32}, {WithOperand("make_complex {}", {50, 32})});
  ExpectCut({50, 32}, {WithOperand("multiply { steps { fft {} } }", {50, 32}, true)});
  ExpectCut({50, 32}, {WithOperand("convolve {}", {5})});
}

TEST_F(PiecesTest, AnOperandMayBroadcastAlongTheCutOrAcrossIt) {
  ExpectCut({50, 32}, {WithOperand("multiply {}", {1, 32})});
  ExpectCut({50, 32}, {WithOperand("multiply {}", {50, 1})});
  ExpectCut({6, 1, 32}, {WithOperand("multiply {}", {40, 32}, true)});
}

TEST_F(PiecesTest, AnAxisThatOnlyAnOperandHasIsCut) {
  ExpectCut({100}, {WithOperand("convolve { correlate: true }", {60, 40})});
  ExpectCut({100}, {WithOperand("convolve {}", {60, 40}, true), Parse({"peaks { k: 2 }"})[0]});
}

TEST_F(PiecesTest, AnOperandInValuesOrWithoutAShapeIsCut) {
  for (const v1::Dtype dtype : {v1::DTYPE_UNSPECIFIED, v1::DTYPE_INT16, v1::DTYPE_COMPLEX64}) {
    v1::Step step;
    v1::Tensor& tensor = *step.mutable_multiply()->mutable_tensor();
    tensor.set_dtype(dtype);
    for (int i = 0; i < (dtype == v1::DTYPE_COMPLEX64 ? 3000 : 1500); ++i) tensor.add_values(i);
    ExpectCut({1500}, {step});
  }
}

TEST_F(PiecesTest, AReshapeThatLeavesTheRowsAloneIsCut) {
  ExpectCut({50, 32}, Parse({"reshape { shape: [50, 4, 8] }", "fft {}"}));
  ExpectCut({50, 32}, Parse({"reshape { shape: [-1, 4, 8] }", "reduce {}"}));
}

TEST_F(PiecesTest, ATransformOverSeveralAxesIsCutAlongAnother) {
  ExpectCut({20, 12, 10}, Parse({"fft { axes: [1, 2] }"}));
  ExpectCut({12, 20, 10}, Parse({"fft { kind: KIND_RFFT axes: [2, 0] }"}));
  // Each piece is one row, which alone would have no memory order.
  ExpectCut({3, 20, 20}, Parse({"fft { axes: [1, 2] }"}));
}

TEST_F(PiecesTest, EachBranchIsJoinedAlongItsOwnAxis) {
  const Tensor input = Noise({4, 60, 16});
  const std::vector<Steps> branches = {Parse({"reduce { axis: 0 }"}), Parse({"top_k { k: 2 }"})};
  const auto expected = whole_.Compute(input.view(), {}, branches).value();
  const auto actual = small_.Compute(input.view(), {}, branches).value();
  for (int i = 0; i < 2; ++i) ExpectSame(actual.at(i), expected[i]);
}

TEST_F(PiecesTest, AGraphIsCutWithItsLoadedTensorsAndAroundItsKeptOnes) {
  const Tensor input = Noise({60, 24}), tail = Noise({60, 8}), matrix = Noise({32, 5});
  const std::array<bool, 5> chosen = {true, false, true, true, false};
  const auto run = [&](const Client& client) {
    const Client::Kept kept = client.Keep(matrix.view()).value();
    Steps steps = Parse({"load {}", "concatenate { operands { source: 'input' } }", "matmul {}",
                         "where { otherwise { scalar: -1 } } name: 'y'"});
    *steps[0].mutable_load()->mutable_tensor() = ToProto(tail.view());
    *steps[2].mutable_matmul()->mutable_tensor() = ToProto(kept);
    *steps[3].mutable_where()->mutable_condition()->mutable_tensor() =
        ToProto(TensorView::Of(chosen));
    const Steps equal = Parse({"binary { function: FUNCTION_EQUAL operand { scalar: -1 } }"});
    return client.Compute(input.view(), steps, {Parse({"source: 'y' transpose {}"}), equal})
        .value();
  };
  const std::vector<Client::Result> expected = run(whole_), actual = run(small_);
  for (int i = 0; i < 2; ++i) ExpectSame(actual.at(i), expected[i]);
  EXPECT_THAT(actual[1].output.As<bool>()->last(5),
              testing::ElementsAre(false, true, false, false, true));
}

TEST_F(PiecesTest, RowsThatDependOnEachOtherAreNotCut) {
  ExpectNotCut({2000}, Parse({"fft {}"}));
  ExpectNotCut({50, 32}, Parse({"fft { axes: [0, 1] }"}));
  ExpectNotCut({50, 32}, Parse({"fft {}", "reduce { axis: -2 }"}));
  ExpectNotCut({50, 32}, Parse({"reshape { shape: [32, 50] }", "fft {}"}));
  ExpectNotCut({50, 32},
               {WithOperand("convolve { kernel { steps { shift { axes: 0 } } } }", {50, 2})});
}

TEST_F(PiecesTest, TheCostLimitHoldsForTheWholeCall) {
  const Client cheap = Connect("CHEAP_SERVER");
  EXPECT_EQ(cheap.Fft(Noise({12, 64}).view()).status(), absl::OkStatus());
  const absl::Status status = cheap.Fft(Noise({700, 64}).view()).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  const v1::Refusal refusal = RefusalOf(status).value_or(v1::Refusal());
  EXPECT_EQ(refusal.reason(), v1::Refusal::REASON_COST_LIMIT);
  EXPECT_GT(refusal.size(), 100'000);
  EXPECT_EQ(refusal.limit(), 100'000);
}

TEST_F(PiecesTest, RandomStepsGiveTheSameResultOrNone) {
  int cut = 0;
  for (int trial = 0; trial < 400; ++trial) {
    // Equal lengths let a confusion of axes get as far as the numbers.
    const Lengths shape = std::vector<Lengths>{{12, 12, 12}, {40, 40}, {6, 6, 6, 6}}[Below(3)];
    Steps steps(1 + Below(3));
    for (v1::Step& step : steps) step = AnyStep(shape);
    const Tensor input = Noise(shape, Below(2) == 0);
    SCOPED_TRACE(trial);
    const auto expected = whole_.Compute(input.view(), steps);
    const auto actual = small_.Compute(input.view(), steps);
    if (ReasonFor(actual.status()) == v1::Refusal::REASON_MESSAGE_LIMIT) continue;
    ASSERT_EQ(actual.status().code(), expected.status().code()) << actual.status();
    if (!expected.ok()) continue;
    ExpectSame(actual, *expected);
    ++cut;
  }
  EXPECT_GT(cut, 100);
}

TEST_F(PiecesTest, AStreamKeepsItsOrderThroughInputsThatAreCutOrRefused) {
  // The third is over the limit for its response alone, and the fifth for gRPC itself.
  const std::vector<Tensor> inputs = {Noise({8}),       Noise({0}),    Noise({30, 32}), Noise({8}),
                                      Noise({900, 32}), Noise({2000}), Noise({16})};
  const Steps steps = Parse({"fft {}"});
  std::vector<absl::StatusOr<Client::Result>> results;
  Client::Stream stream =
      small_.OpenStream(steps, [&](auto result) { results.push_back(std::move(result)); });
  for (const Tensor& input : inputs) ASSERT_EQ(stream.Write(input.view()), absl::OkStatus());
  ASSERT_EQ(stream.Finish(), absl::OkStatus());
  ASSERT_EQ(results.size(), inputs.size());
  EXPECT_EQ(results[1].status().code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(results[5].status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(ReasonFor(results[1].status()), v1::Refusal::REASON_INVALID_REQUEST);
  EXPECT_EQ(ReasonFor(results[5].status()), v1::Refusal::REASON_MESSAGE_LIMIT);
  for (const int i : {0, 2, 3, 4, 6}) {
    ExpectSame(results[i], whole_.Compute(inputs[i].view(), steps).value());
  }
}

// test_balancing.py also runs this through HAProxy.
TEST_F(PiecesTest, AStreamMayOutrunItsServer) {
  const Tensor input = Noise({1024, 1024});
  const Steps steps = Parse({"fft {}"});
  const Client client = whole_.WithTimeout(absl::Minutes(1));
  const Client::Result expected = client.Compute(input.view(), steps).value();
  Client::Stream stream =
      client.OpenStream(steps, [&](const auto& result) { ExpectSame(result, expected); });
  for (int i = 0; i < 24; ++i) ASSERT_EQ(stream.Write(input.view()), absl::OkStatus());
  EXPECT_EQ(stream.Finish(), absl::OkStatus());
}

}  // namespace
}  // namespace spectrad
