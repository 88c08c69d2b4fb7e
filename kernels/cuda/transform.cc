#include "kernels/cuda/transform.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "kernels/cuda/block_transform.h"
#include "kernels/cuda/real_kernels.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cuda {
namespace {

using Domain = PlanKey::Domain;

bool IsOdd(const PlanKey& key) { return key.lengths[2] % 2 == 1; }

// The scratch for the complex form of one tile.
std::int64_t TileBytes(const PlanKey& key, std::int64_t count) {
  const PlanKey complex = ComplexKeyFor(key);
  const std::int64_t tile = std::min(ComplexPlan::TileCount(complex), count);
  return RoundUpSize(MultiplySizes(std::bit_ceil<std::uint64_t>(tile), complex.input_bytes()), 256);
}

// `spectrum` and `signal` are scratch; only an odd length needs the second.
absl::Status EnqueueTile(const RealPass& tile, ComplexPlan& plan, std::byte* spectrum,
                         std::byte* signal, const Workplace& place) {
  const auto* source = static_cast<const std::byte*>(tile.source);
  auto* target = static_cast<std::byte*>(tile.target);
  const auto pass = [&](cudaError_t (*enqueue)(const RealPass&), const void* from, void* to) {
    return Check(enqueue({tile.key, tile.count, tile.scale, from, to, tile.stream}),
                 "transforming");
  };
  const bool odd = IsOdd(tile.key);
  if (tile.key.domain == Domain::kRealInput) {
    if (odd) {
      ABSL_RETURN_IF_ERROR(pass(EnqueueWiden, source, signal));
    }
    ABSL_RETURN_IF_ERROR(plan.Enqueue(tile.count, odd ? signal : source, spectrum, place));
    return pass(EnqueueSpectrumToBins, spectrum, target);
  }
  if (tile.key.domain == Domain::kRealOutput) {
    ABSL_RETURN_IF_ERROR(pass(EnqueueBinsToSpectrum, source, spectrum));
    ABSL_RETURN_IF_ERROR(plan.Enqueue(tile.count, spectrum, odd ? signal : target, place));
    return odd ? pass(EnqueueRealParts, signal, target) : absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(plan.Enqueue(tile.count, source, target, place));
  return tile.scale != 1 ? pass(EnqueueScale, target, target) : absl::OkStatus();
}

}  // namespace

PlanKey ComplexKeyFor(const PlanKey& key) {
  if (key.domain == Domain::kComplex) return key;
  PlanKey complex = {Domain::kComplex, key.domain == Domain::kRealOutput, key.double_precision,
                     key.lengths};
  if (!IsOdd(key)) complex.lengths[2] /= 2;
  return complex;
}

std::int64_t WithSpareRows(std::int64_t bytes) {
  return AddSizes(bytes, std::min(bytes, kTileBytes / 2));
}

std::int64_t TransformScratchBytes(const Transform& transform, std::int64_t rows) {
  if (transform.plan.domain == Domain::kComplex || RunsInBlock(transform.plan)) return 0;
  return MultiplySizes(TileBytes(transform.plan, MultiplySizes(transform.count, rows)),
                       IsOdd(transform.plan) ? 2 : 1);
}

absl::Status EnqueueTransform(const Transform& transform, Plan& plan, std::int64_t rows,
                              const std::byte* source, std::byte* target, std::byte* scratch,
                              const Workplace& place) {
  const PlanKey& key = transform.plan;
  const std::int64_t count = transform.count * rows;
  if (RunsInBlock(key)) {
    return Check(
        EnqueueBlockTransforms({{key, count, transform.scale, source, target}}, place.stream),
        "transforming");
  }
  const std::int64_t tile = ComplexPlan::TileCount(ComplexKeyFor(key));
  for (std::int64_t done = 0; done < count; done += tile) {
    ABSL_RETURN_IF_ERROR(EnqueueTile(
        {key, std::min(tile, count - done), transform.scale, source + done * key.input_bytes(),
         target + done * key.output_bytes(), place.stream},
        static_cast<ComplexPlan&>(plan), scratch, scratch + TileBytes(key, count), place));
  }
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
