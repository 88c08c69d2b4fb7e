// Runs computations on each back end, with no server around it.

#ifndef SPECTRAD_TESTS_KERNELS_BACKEND_FIXTURE_H_
#define SPECTRAD_TESTS_KERNELS_BACKEND_FIXTURE_H_

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/plan_cache.h"
#include "tests/kernels/steps.h"

namespace spectrad {

using Exact = std::complex<long double>;

// A row-major tensor.
struct Array {
  TensorType type;
  std::vector<std::byte> bytes;

  template <typename T>
  static Array Of(Dtype dtype, const Shape& shape, const std::vector<T>& parts) {
    const auto* first = reinterpret_cast<const std::byte*>(parts.data());
    return {{dtype, shape}, {first, first + parts.size() * sizeof(T)}};
  }
  // Floats are normal noise; integers take any value.
  static Array Noise(const TensorType& type, std::mt19937_64& random);

  template <typename T>
  std::vector<T> As() const {
    std::vector<T> parts(bytes.size() / sizeof(T));
    if (!parts.empty()) std::memcpy(parts.data(), bytes.data(), bytes.size());
    return parts;
  }
  std::vector<Exact> Values() const;
  // As float64 or complex128.
  Array InDoublePrecision() const;
};

// The rows of one input, with the scalars that go with them.
class ArrayBatch : public Batch {
 public:
  ArrayBatch(const Compiled& compiled, const Array& input, std::vector<Array>& outputs)
      : compiled_(compiled), input_(input), outputs_(outputs) {}

  std::int64_t rows() const override { return compiled_.rows; }
  void Read(int input, std::int64_t offset, absl::Span<std::byte> to) override {
    if (const Feed& feed = compiled_.feeds[input]; feed.tensor == nullptr) {
      const std::span row = std::as_bytes(std::span(feed.scalars));
      for (std::byte& byte : to) byte = row[offset++ % row.size()];
    } else {
      std::copy_n(input_.bytes.begin() + offset, to.size(), to.begin());
    }
  }
  void Write(int output, std::int64_t offset, absl::Span<const std::byte> from) override {
    std::ranges::copy(from, outputs_[output].bytes.begin() + offset);
  }
  bool Abandoned() override { return false; }

 private:
  const Compiled& compiled_;
  const Array& input_;
  std::vector<Array>& outputs_;
};

// `list` is the inside of a list in protobuf's text format.
std::vector<Step> StepsOf(std::string_view list);

// The parameter is "cpu" or "cuda", or a GPU that is held to the shared memory of a smaller one:
// "cuda_64_kib" for Turing, "cuda_99_kib" for Ampere and Ada. A test skips if that device is not
// there.
class BackendTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void Use(std::unique_ptr<Backend> backend);

  // All rows in one batch.
  std::vector<Array> Run(const Array& input, std::vector<Step> steps);
  // A batch for each, all on the lane at once.
  std::vector<std::vector<Array>> RunTogether(
      const std::vector<std::pair<Array, std::vector<Step>>>& requests);
  // The first result on the CPU back end, whatever the parameter. Nothing if the build has none.
  std::optional<Array> RunOnCpu(const Array& input, std::vector<Step> steps);
  // Waits for the plans that earlier runs asked for, so that the next run uses them.
  void AwaitPlans();

  int Uniform(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  std::mt19937_64 random_{2026};
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<PlanCache> plans_;
  std::unique_ptr<Lane> lane_;
};

#define SPECTRAD_ON_BOTH_BACKENDS(suite)                            \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("cpu", "cuda"), \
                           [](const auto& device) { return device.param; })

// For a suite whose work the GPU lays out by the size of its shared memory.
#define SPECTRAD_ON_SMALLER_GPUS_TOO(suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("cpu", "cuda", "cuda_64_kib", "cuda_99_kib"), \
                           [](const auto& device) { return device.param; })

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_KERNELS_BACKEND_FIXTURE_H_
