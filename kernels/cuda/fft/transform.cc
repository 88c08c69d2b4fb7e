#include "kernels/cuda/fft/transform.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/block_transform.h"
#include "kernels/cuda/fft/chirp_plan.h"
#include "kernels/cuda/fft/real_kernels.h"
#include "kernels/cuda/normalize.h"
#include "kernels/cuda/sweep.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cuda {
namespace {

using Domain = PlanKey::Domain;

// The slowest transforms take about ten milliseconds for this much data.
constexpr std::int64_t kPartBytes = std::int64_t{256} << 20;

bool IsOdd(const PlanKey& key) { return key.lengths[2] % 2 == 1; }

// Whether the source goes through a Normalize first. Without a scale, the values inside cuFFT are
// averages of its results, so they are in range when those are. Bluestein's are not.
bool IsNormalized(const Transform& transform) {
  const PlanKey complex = ComplexKeyFor(transform.plan);
  return !transform.in_range &&
         (transform.scale != 1 || !complex.smooth() || ChirpPlanner::Takes(complex));
}

// Where the parts of one tile's scratch start.
struct TileScratch {
  TileScratch(const Transform& transform, std::int64_t count) {
    const PlanKey& key = transform.plan;
    const PlanKey complex = ComplexKeyFor(key);
    const std::int64_t tile =
        std::bit_ceil<std::uint64_t>(std::min(ComplexPlan::TileCount(complex), count));
    const auto take = [&](std::int64_t size) {
      return std::exchange(bytes, RoundUpSize(AddSizes(bytes, size), 256));
    };
    if (key.domain != Domain::kComplex) {
      spectrum = take(MultiplySizes(tile, complex.input_bytes()));
      if (IsOdd(key)) signal = take(MultiplySizes(tile, complex.input_bytes()));
    }
    if (IsNormalized(transform)) {
      normalized = take(MultiplySizes(tile, key.input_bytes()));
      factors = take(tile * key.complex_bytes() / 2);
      sweep = take(SweepScratchBytes(tile, key.input_bytes() / (key.complex_bytes() / 2)));
    }
  }

  std::int64_t spectrum = 0;
  std::int64_t signal = 0;
  std::int64_t normalized = 0;
  std::int64_t factors = 0;
  std::int64_t sweep = 0;
  std::int64_t bytes = 0;
};

// `spectrum` and `signal` are scratch; only an odd length needs the second.
absl::Status EnqueueTile(const RealPass& tile, ComplexPlan& plan, std::byte* spectrum,
                         std::byte* signal, const StreamAndWorkArea& place) {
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

// The same, on a normalized copy of the source. That takes the scale too, which saves a pass.
absl::Status EnqueueNormalizedTile(const RealPass& tile, ComplexPlan& plan, std::byte* scratch,
                                   const TileScratch& at, const StreamAndWorkArea& place) {
  const std::int64_t real_bytes = tile.key.complex_bytes() / 2;
  FactoredRuns runs = {tile.key.real_dtype(), tile.count, tile.key.input_bytes() / real_bytes,
                       scratch + at.normalized, scratch + at.factors};
  ABSL_RETURN_IF_ERROR(
      Check(EnqueueNormalize(tile.source, tile.scale, runs, scratch + at.sweep, tile.stream),
            "transforming"));
  ABSL_RETURN_IF_ERROR(EnqueueTile({tile.key, tile.count, 1, runs.values, tile.target, tile.stream},
                                   plan, scratch + at.spectrum, scratch + at.signal, place));
  runs.n = tile.key.output_bytes() / real_bytes;
  runs.values = tile.target;
  return Check(EnqueueApplyFactors(runs, tile.stream), "transforming");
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

std::int64_t TransformsPerPart(const PlanKey& key) {
  const PlanKey complex = ComplexKeyFor(key);
  const std::int64_t tile = ComplexPlan::TileCount(complex);
  return tile * std::max<std::int64_t>(1, kPartBytes / (tile * complex.input_bytes()));
}

std::int64_t TransformScratchBytes(const Transform& transform, std::int64_t count) {
  return RunsInBlock(transform.plan) ? 0 : TileScratch(transform, count).bytes;
}

absl::Status EnqueueTransforms(const Transform& transform, Plan& plan, std::int64_t count,
                               const std::byte* source, std::byte* target, std::byte* scratch,
                               const StreamAndWorkArea& place) {
  const PlanKey& key = transform.plan;
  if (RunsInBlock(key)) {
    return Check(
        EnqueueBlockTransforms({{key, count, transform.scale, transform.in_range, source, target}},
                               place.stream),
        "transforming");
  }
  auto& complex = static_cast<ComplexPlan&>(plan);
  const TileScratch at(transform, count);
  const std::int64_t most = ComplexPlan::TileCount(ComplexKeyFor(key));
  for (std::int64_t done = 0; done < count; done += most) {
    const RealPass tile = {key,
                           std::min(most, count - done),
                           transform.scale,
                           source + done * key.input_bytes(),
                           target + done * key.output_bytes(),
                           place.stream};
    ABSL_RETURN_IF_ERROR(
        IsNormalized(transform)
            ? EnqueueNormalizedTile(tile, complex, scratch, at, place)
            : EnqueueTile(tile, complex, scratch + at.spectrum, scratch + at.signal, place));
  }
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
