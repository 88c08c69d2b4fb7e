#include "kernels/cuda/fft/dense_transform.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/chirp_plan.h"
#include "kernels/cuda/fft/real_kernels.h"
#include "kernels/cuda/normalize.h"
#include "kernels/cuda/sweep.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cuda {
namespace {

using Domain = PlanKey::Domain;

bool IsOdd(const PlanKey& key) { return key.lengths[2] % 2 == 1; }

// Whether the source goes through EnqueueNormalize() first. Without a scale, the values inside
// cuFFT are averages of its results, so they are in range when those are. Bluestein's are not.
bool IsNormalized(const DenseTransforms& transform) {
  const PlanKey complex = ComplexKeyFor(transform.key);
  return !transform.in_range && (transform.scale != 1 || !complex.smooth());
}

// Where the parts of one tile's scratch start.
struct TileScratch {
  explicit TileScratch(const DenseTransforms& transform) {
    const PlanKey& key = transform.key;
    const PlanKey complex = ComplexKeyFor(key);
    const std::int64_t tile = std::bit_ceil<std::uint64_t>(transform.count);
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
  // What follows is the plan's.
  std::int64_t bytes = 0;
};

absl::Status EnqueueTile(const RealPass& tile, ComplexPlan& plan, std::byte* scratch,
                         const TileScratch& at, const StreamAndWorkArea& place) {
  std::byte* spectrum = scratch + at.spectrum;
  // Only an odd length needs this.
  std::byte* signal = scratch + at.signal;
  const auto transform = [&](const std::byte* from, std::byte* to) {
    return plan.Enqueue(tile.count, from, to, scratch + at.bytes, place);
  };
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
    ABSL_RETURN_IF_ERROR(transform(odd ? signal : source, spectrum));
    return pass(EnqueueSpectrumToBins, spectrum, target);
  }
  if (tile.key.domain == Domain::kRealOutput) {
    ABSL_RETURN_IF_ERROR(pass(EnqueueBinsToSpectrum, source, spectrum));
    ABSL_RETURN_IF_ERROR(transform(spectrum, odd ? signal : target));
    return odd ? pass(EnqueueRealParts, signal, target) : absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(transform(source, target));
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
                                   plan, scratch, at, place));
  runs.n = tile.key.output_bytes() / real_bytes;
  runs.values = tile.target;
  return Check(EnqueueApplyFactors(runs, tile.stream), "transforming");
}

}  // namespace

PlanKey ComplexKeyFor(const PlanKey& key) {
  if (key.domain == Domain::kComplex) return key.Forth();
  PlanKey complex = {Domain::kComplex, key.domain == Domain::kRealOutput, key.double_precision,
                     key.lengths};
  if (!IsOdd(key)) complex.lengths[2] /= 2;
  return complex;
}

std::int64_t WithSpareRows(std::int64_t bytes) {
  return AddSizes(bytes, std::min(bytes, kTileBytes / 2));
}

std::int64_t TileCount(const PlanKey& key) {
  const PlanKey complex = ComplexKeyFor(key);
  // cuFFT needs a work area of up to eight times the data for a length with a large prime factor.
  std::int64_t bytes = complex.smooth() ? kTileBytes : kTileBytes / 2;
  if (ChirpPlan::Takes(complex)) bytes = ChirpPlan::kTileBytes;
  return std::bit_floor<std::uint64_t>(std::max<std::int64_t>(1, bytes / complex.input_bytes()));
}

std::int64_t DenseScratchBytes(const Gpu& gpu, const DenseTransforms& transforms) {
  const PlanKey complex = ComplexKeyFor(transforms.key);
  return AddSizes(
      TileScratch(transforms).bytes,
      ChirpPlan::Takes(complex) ? ChirpPlan::ScratchBytes(gpu, complex, transforms.count) : 0);
}

absl::Status EnqueueDense(const DenseTransforms& transforms, ComplexPlan& plan,
                          const std::byte* source, std::byte* target, std::byte* scratch,
                          const StreamAndWorkArea& place) {
  const RealPass tile = {transforms.key, transforms.count, transforms.scale,
                         source,         target,           place.stream};
  const auto enqueue = IsNormalized(transforms) ? EnqueueNormalizedTile : EnqueueTile;
  return enqueue(tile, plan, scratch, TileScratch(transforms), place);
}

}  // namespace spectrad::cuda
