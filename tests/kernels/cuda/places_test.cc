#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "tests/kernels/backend_fixture.h"

namespace spectrad {
namespace {

class Places : public BackendTest {};
INSTANTIATE_TEST_SUITE_P(, Places, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

// Has its input and output only where the GPU can reach them.
struct PlacedBatch final : Batch {
  std::int64_t rows() const override { return count; }
  void Read(int, std::int64_t, absl::Span<std::byte>) override { ADD_FAILURE() << "staged in"; }
  void Write(int, std::int64_t, absl::Span<const std::byte>) override {
    ADD_FAILURE() << "staged out";
  }
  Place InputPlace(int, std::int64_t offset) override {
    return {input.location, input.bytes.subspan(offset, 1 << 20)};
  }
  Place OutputPlace(int, std::int64_t offset) override {
    return {output.location, output.bytes.subspan(offset, 1 << 20)};
  }
  bool Abandoned() override { return false; }

  std::int64_t count = 0;
  Place input, output;
};

TEST_P(Places, PinnedAndDeviceMemorySkipTheStagingAndGiveTheSameBits) {
  const Array input = Array::Noise({Dtype::kComplex64, {300, 1024}}, random_);
  const std::vector<std::byte> expected = Run(input, {FftStep{}})[0].bytes;
  const std::size_t bytes = expected.size();
  cuda::Gpu& gpu = static_cast<CudaBackend&>(*backend_).gpu();
  const auto pinned = gpu.AllocatePinned(bytes).value();
  const cuda::DeviceBytes device = gpu.Allocate(bytes, nullptr).value();
  const Place places[] = {{Location::kPinned, {pinned.get(), bytes}},
                          {Location::kDevice, {device.get(), bytes}}};
  const Compiled compiled = CompileSteps(input.type, {FftStep{}}).value();
  for (const int from : {0, 1}) {
    PlacedBatch batch;
    batch.count = compiled.rows;
    batch.input = places[from];
    batch.output = places[1 - from];
    ASSERT_EQ(cudaMemcpy(batch.input.bytes.data(), input.bytes.data(), bytes, cudaMemcpyDefault),
              cudaSuccess);
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    ASSERT_TRUE(lane_->Run(compiled.program, plans_->Build(compiled.program).value(), batch).ok());
    std::vector<std::byte> output(bytes);
    ASSERT_EQ(cudaMemcpy(output.data(), batch.output.bytes.data(), bytes, cudaMemcpyDefault),
              cudaSuccess);
    EXPECT_TRUE(output == expected);
  }
}

// The GPU can reach only the first bytes of its input and output, which end within an element.
struct PartlyPinnedBatch final : ArrayBatch {
  using ArrayBatch::ArrayBatch;

  void Read(int port, std::int64_t offset, absl::Span<std::byte> to) override {
    EXPECT_EQ(offset % 8, 0);
    ArrayBatch::Read(port, offset, to);
  }
  void Write(int port, std::int64_t offset, absl::Span<const std::byte> from) override {
    EXPECT_EQ(offset % 8, 0);
    ArrayBatch::Write(port, offset, from);
  }
  Place InputPlace(int, std::int64_t offset) override { return offset == 0 ? input : Place{}; }
  Place OutputPlace(int, std::int64_t offset) override { return offset == 0 ? output : Place{}; }

  Place input, output;
};

TEST_P(Places, WhatFollowsAPinnedPartIsStagedInWholeElements) {
  constexpr std::size_t kPinned = 100'003;
  const Array input = Array::Noise({Dtype::kComplex64, {300, 1024}}, random_);
  const std::vector<std::byte> expected = Run(input, {FftStep{}})[0].bytes;
  const auto pinned =
      static_cast<CudaBackend&>(*backend_).gpu().AllocatePinned(2 * kPinned).value();
  const Compiled compiled = CompileSteps(input.type, {FftStep{}}).value();
  std::vector<Array> outputs = {input};
  PartlyPinnedBatch batch(compiled, input, outputs);
  batch.input = {Location::kPinned, {pinned.get(), kPinned}};
  batch.output = {Location::kPinned, {pinned.get() + kPinned, kPinned}};
  std::copy_n(input.bytes.begin(), kPinned, pinned.get());
  ASSERT_TRUE(lane_->Run(compiled.program, plans_->Build(compiled.program).value(), batch).ok());
  std::ranges::copy(batch.output.bytes, outputs[0].bytes.begin());
  EXPECT_TRUE(outputs[0].bytes == expected);
}

}  // namespace
}  // namespace spectrad
