#include "kernels/cuda/segments/segments.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "kernels/cuda/segments/passes.h"
#include "kernels/cuda/transform.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// The scratch holds a tile's frames, its spectra, and the transform's own scratch.
struct Tiling {
  Tiling(const Segments& segments, std::int64_t rows)
      : total(MultiplySizes(rows, MultiplySizes(segments.signals, segments.count))),
        tile(std::bit_ceil<std::uint64_t>(
            std::min(total, ComplexPlan::TileCount(ComplexKeyFor(segments.plan))))),
        frame_bytes(RoundUpSize(MultiplySizes(tile, segments.plan.input_bytes()), 256)),
        spectrum_bytes(RoundUpSize(MultiplySizes(tile, segments.plan.output_bytes()), 256)) {}

  std::int64_t total;
  std::int64_t tile;
  std::int64_t frame_bytes;
  std::int64_t spectrum_bytes;
};

}  // namespace

std::int64_t SegmentsScratchBytes(const Segments& segments, std::int64_t rows) {
  if (CanFuse(segments)) return 0;
  const Tiling tiling(segments, rows);
  return AddSizes(AddSizes(tiling.frame_bytes, tiling.spectrum_bytes),
                  TransformScratchBytes({.plan = segments.plan}, tiling.tile));
}

absl::Status EnqueueSegments(const Segments& segments, Plan& plan, const KernelCall& call,
                             const Workplace& place) {
  if (CanFuse(segments)) return Check(EnqueueFused(segments, call), "transforming segments");
  const Tiling tiling(segments, call.rows);
  std::byte* frames = call.scratch;
  std::byte* rest = frames + tiling.frame_bytes + tiling.spectrum_bytes;
  const bool keeps_spectra = segments.output == Segments::Output::kSpectrum;
  for (std::int64_t first = 0; first < tiling.total; first += tiling.tile) {
    const SegmentTile tile = {first, std::min(tiling.tile, tiling.total - first)};
    std::byte* spectra = keeps_spectra
                             ? call.buffers[segments.target] + first * segments.plan.output_bytes()
                             : frames + tiling.frame_bytes;
    ABSL_RETURN_IF_ERROR(Check(EnqueueFrames(segments, tile, frames, call), "framing segments"));
    ABSL_RETURN_IF_ERROR(
        EnqueueTransform({.plan = segments.plan}, plan, tile.count, frames, spectra, rest, place));
    if (keeps_spectra) continue;
    ABSL_RETURN_IF_ERROR(Check(EnqueuePowers(segments, tile, spectra, call), "taking powers"));
  }
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
