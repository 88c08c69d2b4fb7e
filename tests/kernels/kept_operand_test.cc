#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/kernels/backend_fixture.h"
#include "tests/kernels/text_proto.h"

namespace spectrad {
namespace {

class KeptOperand : public BackendTest {};
SPECTRAD_ON_BOTH_BACKENDS(KeptOperand);

// Its second input is the same in every row. If that is kept, it cannot be read.
class BroadcastBatch final : public ArrayBatch {
 public:
  BroadcastBatch(const Compiled& compiled, const Array& input, std::vector<Array>& outputs,
                 const Array& operand, std::byte* kept)
      : ArrayBatch(compiled, input, outputs), operand_(operand.bytes), kept_(kept) {}

  void Read(int input, std::int64_t offset, absl::Span<std::byte> to) override {
    if (input == 0) return ArrayBatch::Read(input, offset, to);
    EXPECT_TRUE(kept_ == nullptr || to.empty()) << "the kept operand was copied";
    for (std::byte& byte : to) byte = operand_[offset++ % operand_.size()];
  }
  Place InputPlace(int input, std::int64_t /*offset*/) override {
    if (input == 0 || kept_ == nullptr) return {};
    return {Location::kDevice, {kept_, operand_.size()}, rows()};
  }

 private:
  const std::vector<std::byte>& operand_;
  std::byte* const kept_;
};

TEST_P(KeptOperand, IsReadWhereItLiesAndGivesTheSameBits) {
  // Each step has its operand in place of the $0.
  const std::pair<std::string, TensorType> steps[] = {
      {"multiply {$0}", {Dtype::kFloat32, {1000}}},
      {"convolve {kernel {$0}}", {Dtype::kFloat32, {9}}},
      {"convolve {kernel {$0}}", {Dtype::kFloat32, {300}}},
      {"where {condition {$0} otherwise {source: 'input' steps {shift {}}}}",
       {Dtype::kBool, {1000}}},
      {"matmul {$0 steps {transpose {}}}", {Dtype::kFloat32, {7, 1000}}},
      {"upfirdn {taps {$0} up: 2 down: 3}", {Dtype::kFloat32, {21}}},
      {"take {indices {$0}}", {Dtype::kInt8, {50}}},
      {"scatter {indices {$0} length: 200}", {Dtype::kInt8, {1000}}}};
  for (const auto& [step, operand_type] : steps) {
    for (const int rows : {3, 200}) {
      SCOPED_TRACE(absl::StrCat(step, " ", ShapeToString(operand_type.shape), " ", rows));
      const Array input = Array::Noise({Dtype::kFloat32, {rows, 1000}}, random_);
      Array operand = Array::Noise(operand_type, random_);
      const std::string tensor = absl::StrCat("tensor {dtype: ", operand_type.dtype,
                                              " shape: ", ShapeToString(operand_type.shape), "}");
      const auto request = FromText<v1::ComputeRequest>(
          absl::StrCat("input {dtype: DTYPE_FLOAT32 shape: [", rows, ", 1000]} steps {",
                       absl::Substitute(step, tensor), "}"));
      const Compiled compiled = Compile(request).value();
      const auto run = [&](std::byte* kept) {
        const TensorType& type = compiled.results[0].type;
        std::vector<Array> outputs = {{type, std::vector<std::byte>(type.bytes())}};
        outputs.resize(1 + compiled.checks.size(), {{}, std::vector<std::byte>(4 * rows)});
        BroadcastBatch batch(compiled, input, outputs, operand, kept);
        EXPECT_TRUE(
            lane_->Run(compiled.program, plans_->Build(compiled.program).value(), batch).ok());
        return outputs[0].bytes;
      };
      const std::shared_ptr<std::byte> kept =
          backend_->Keep({operand.bytes.data(), [](std::byte*) {}}, operand.bytes.size());
      ASSERT_NE(kept, nullptr);
      EXPECT_TRUE(run(kept.get()) == run(nullptr));
    }
  }
}

}  // namespace
}  // namespace spectrad
