#include "kernels/cuda/fft/chirp_plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/cuda/kernels.h"

namespace spectrad::cuda {
namespace {

enum Buffer { kSource, kTarget, kChirp, kSpectrum };

constexpr Operation kConjugate = {Function::kConj, /*complex=*/true};

// An inverse transform is a forward one between two conjugations.
Transform ConvolutionFor(const PlanKey& key, std::int64_t count) {
  const Dtype dtype = ComplexFor(key.real_dtype());
  const std::int64_t n = key.points();
  const auto times = [&](Buffer table) {
    return Chain{{{Function::kMultiply, /*complex=*/true}}, {{table, dtype}}};
  };
  Transform convolution = {
      .input = {Runs::Dense(kSource, dtype, count, n), {.end = n}, times(kChirp)},
      .plan = ChirpPlan::ConvolutionKey(key),
      .count = count,
      .in_range = true,
      .between = times(kSpectrum),
      .output = {Runs::Dense(kTarget, dtype, count, n), {.end = n}, times(kChirp)}};
  if (key.inverse) {
    std::vector<Operation>& first = convolution.input.chain.operations;
    first.insert(first.begin(), kConjugate);
    convolution.output.chain.operations.push_back(kConjugate);
  }
  return convolution;
}

}  // namespace

bool ChirpPlan::Takes(const PlanKey& key) {
  if (key.points() != key.lengths[2] || key.points() > std::int64_t{1} << 31) return false;
  std::int64_t rest = WithoutSmallFactors(key.points());
  // cuFFT has butterflies for these.
  for (int factor = 11; factor <= block::kLargestRadix && rest > 1; factor += 2) {
    while (rest % factor == 0) rest /= factor;
  }
  return rest > 1;
}

PlanKey ChirpPlan::ConvolutionKey(const PlanKey& key) {
  std::int64_t length = block::ChirpLength(2 * key.points() - 1);
  // cuFFT is slower with a factor of 11 or 13.
  if (WithoutSmallFactors(length) > 1) length = block::ChirpLength(length + 1);
  return {.double_precision = key.double_precision, .lengths = {1, 1, length}, .and_back = true};
}

std::int64_t ChirpPlan::TableBytes(const PlanKey& key) {
  return key.input_bytes() + ConvolutionKey(key).input_bytes();
}

std::int64_t ChirpPlan::ScratchBytes(const Gpu& gpu, const PlanKey& key, std::int64_t count) {
  return TransformScratchBytes(gpu, ConvolutionFor(key, count), count);
}

absl::StatusOr<std::shared_ptr<ChirpPlan>> ChirpPlan::Create(
    Gpu& gpu, const PlanKey& key, std::shared_ptr<TransformPlan> convolution) {
  std::shared_ptr<ChirpPlan> plan(new ChirpPlan(key, std::move(convolution)));
  const PlanKey padded = ConvolutionKey(key).Forth();
  const std::int64_t n = key.points(), length = padded.points();
  const Dtype dtype = ComplexFor(key.real_dtype());
  ABSL_ASSIGN_OR_RETURN(plan->chirp_, gpu.CopyOf(block::Chirp(n, key.double_precision)));
  ABSL_ASSIGN_OR_RETURN(plan->spectrum_, gpu.AllocateTable(padded.input_bytes()));

  // The chirp at both signs of time, and then the scaled spectrum of its conjugate.
  const Transform transform = {.input = {Runs::Dense(0, dtype, 1, length), {}, {{kConjugate}}},
                               .plan = padded,
                               .scale = 1.0 / length,
                               .in_range = true,
                               .output = {Runs::Dense(1, dtype, 1, length)}};
  cudaStream_t stream = gpu.table_stream();
  ABSL_ASSIGN_OR_RETURN(const DeviceBytes kernel, gpu.Allocate(padded.input_bytes(), stream));
  ABSL_ASSIGN_OR_RETURN(const DeviceBytes scratch,
                        gpu.Allocate(TransformScratchBytes(gpu, transform, 1), stream));
  const auto gather = [&](GatherAxis axis, std::int64_t offset, std::int64_t to) {
    return Check(EnqueueGather({.from = dtype, .to = dtype, .axes = {axis}, .offset = offset}, 1,
                               plan->chirp_.get(), kernel.get() + to * BytesOf(dtype), stream),
                 "planning");
  };
  ABSL_RETURN_IF_ERROR(gather({length, n, 1}, 0, 0));
  ABSL_RETURN_IF_ERROR(gather({n - 1, n - 1, -1}, n - 1, length - (n - 1)));
  const std::array buffers = {kernel.get(), plan->spectrum_.get()};
  ABSL_RETURN_IF_ERROR(plan->convolution_->Enqueue(
      transform, {.buffers = buffers.data(), .scratch = scratch.get()}, {stream}));
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(stream), "planning"));
  return plan;
}

absl::Status ChirpPlan::Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                                std::byte* scratch, const StreamAndWorkArea& place) {
  const std::array buffers = {const_cast<std::byte*>(source), target, chirp_.get(),
                              spectrum_.get()};
  return convolution_->Enqueue(
      ConvolutionFor(key_, count),
      {.transforms = count, .count = count, .buffers = buffers.data(), .scratch = scratch}, place);
}

}  // namespace spectrad::cuda
