#include "kernels/cuda/segments/segments.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/cuda/segments/passes.h"
#include "kernels/cuda/sweep.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// The scratch holds a tile's frames, its spectra and its exponents, and then what the frames and
// the transform need, one after the other.
struct Tiling {
  Tiling(const Segments& segments, std::int64_t rows)
      : transform{.plan = segments.plan, .in_range = true},
        total(MultiplySizes(rows, MultiplySizes(segments.signals, segments.count))),
        tile(std::bit_ceil<std::uint64_t>(
            std::min(total, ComplexPlan::TileCount(ComplexKeyFor(segments.plan))))),
        spectra(RoundUpSize(MultiplySizes(tile, segments.plan.input_bytes()), 256)),
        exponents(
            AddSizes(spectra, RoundUpSize(MultiplySizes(tile, segments.plan.output_bytes()), 256))),
        rest(AddSizes(exponents, RoundUpSize(tile * sizeof(std::int32_t), 256))) {}

  Transform transform;
  std::int64_t total;
  std::int64_t tile;
  // Offsets in the scratch.
  std::int64_t spectra;
  std::int64_t exponents;
  std::int64_t rest;
};

}  // namespace

std::int64_t SegmentsScratchBytes(const Segments& segments, std::int64_t rows) {
  if (CanFuse(segments)) return 0;
  const Tiling tiling(segments, rows);
  return AddSizes(tiling.rest, std::max(SweepScratchBytes(tiling.tile, segments.plan.points()),
                                        TransformScratchBytes(tiling.transform, tiling.tile)));
}

std::int64_t SegmentsParts(const Segments& segments, std::int64_t rows) {
  if (CanFuse(segments)) return FusedParts(segments, rows);
  return CeilDiv(rows * segments.signals * segments.count, TransformsPerPart(segments.plan));
}

absl::Status EnqueueSegments(const Segments& segments, Plan& plan, const KernelCall& call,
                             const StreamAndWorkArea& place) {
  if (CanFuse(segments)) return Check(EnqueueFused(segments, call), "transforming segments");
  const Tiling tiling(segments, call.rows);
  std::byte* frames = call.scratch;
  std::byte* spectra = frames + tiling.spectra;
  const KernelCall pass = {call.rows, call.buffers, frames + tiling.rest, call.stream};
  const std::int64_t per_part = TransformsPerPart(segments.plan);
  const std::int64_t end = std::min(tiling.total, (call.part + 1) * per_part);
  for (std::int64_t first = call.part * per_part; first < end; first += tiling.tile) {
    const SegmentTile tile = {first, std::min(tiling.tile, end - first),
                              reinterpret_cast<std::int32_t*>(frames + tiling.exponents)};
    ABSL_RETURN_IF_ERROR(Check(EnqueueFrames(segments, tile, frames, pass), "framing segments"));
    ABSL_RETURN_IF_ERROR(EnqueueTransforms(tiling.transform, plan, tile.count, frames, spectra,
                                           pass.scratch, place));
    ABSL_RETURN_IF_ERROR(Check(EnqueueResults(segments, tile, spectra, pass), "taking powers"));
  }
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
