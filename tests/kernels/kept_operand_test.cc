#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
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
  const std::pair<std::string, int> steps[] = {{"multiply {tensor", 1000},
                                               {"convolve {kernel {tensor", 9},
                                               {"convolve {kernel {tensor", 300}};
  for (const auto& [step, length] : steps) {
    for (const int rows : {3, 200}) {
      SCOPED_TRACE(absl::StrCat(step, " ", length, " ", rows));
      const Array input = Array::Noise({Dtype::kFloat32, {rows, 1000}}, random_);
      Array operand = Array::Noise({Dtype::kFloat32, {length}}, random_);
      const auto request = FromText<v1::ComputeRequest>(
          absl::StrCat("input {dtype: DTYPE_FLOAT32 shape: [", rows, ", 1000]} steps {", step,
                       " {dtype: DTYPE_FLOAT32 shape: ", length, "}}}", step[0] == 'c' ? "}" : ""));
      const Compiled compiled = Compile(request).value();
      const auto run = [&](std::byte* kept) {
        const TensorType& type = compiled.results[0].type;
        std::vector<Array> outputs = {{type, std::vector<std::byte>(type.bytes())}};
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
