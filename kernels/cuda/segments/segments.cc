#include "kernels/cuda/segments/segments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/copy_task.h"
#include "kernels/cuda/segments/fused.h"
#include "kernels/cuda/segments/passes.h"
#include "kernels/cuda/sweep.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cuda {
namespace {

// The most in a tile of frames. Welch at 65,536 in ./dev bench kernels loses more to launches with
// less.
constexpr std::int64_t kFrameBytes = std::int64_t{128} << 20;

// The scratch holds a tile's frames, its spectra and its exponents, and then what the frames and
// the transform need, one after the other.
struct Tiling {
  Tiling(const Gpu& gpu, const Segments& segments, std::int64_t rows)
      : key(segments.plan),
        powers(segments.result != Segments::Result::kSpectrum &&
               !PassLayouts::For(key, gpu.shared_bytes(), /*best=*/false).passes.empty()),
        total(MultiplySizes(rows, MultiplySizes(segments.signals, segments.count))),
        tile(std::min(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(total, 1 << 30)),
                      std::bit_floor<std::uint64_t>(
                          std::max<std::int64_t>(1, kFrameBytes / key.input_bytes())))),
        spectra(RoundUpSize(MultiplySizes(tile, key.input_bytes()), 256)),
        exponents(AddSizes(spectra, RoundUpSize(MultiplySizes(tile, key.output_bytes()), 256))),
        rest(AddSizes(exponents, RoundUpSize(tile * sizeof(std::int32_t), 256))) {}

  // From the frames in buffer 0 to the spectra in buffer 1.
  Transform transform() const {
    Edge output = {
        Runs::Dense(1, powers ? key.real_dtype() : key.output_dtype(), tile, key.bins())};
    if (powers) output.chain.operations = {{Function::kPower, /*complex=*/true}};
    return {.input = {Runs::Dense(0, key.input_dtype(), tile, key.inputs())},
            .plan = key,
            .count = tile,
            .in_range = true,
            .output = std::move(output)};
  }

  std::int64_t per_part() const { return std::max(tile, TransformsPerPart(key)); }

  PlanKey key;
  // Whether the transform's last pass takes the powers, which are half as much to write and read.
  bool powers;
  std::int64_t total;
  std::int64_t tile;
  // Offsets in the scratch.
  std::int64_t spectra;
  std::int64_t exponents;
  std::int64_t rest;
};

// Takes a tile's spectra to the output. If that has work of its own, they go through the scratch.
absl::Status EnqueueOutput(const Gpu& gpu, const Segments& segments, const TransformPlan& plan,
                           const Tiling& tiling, const SegmentTile& tile, const KernelCall& call) {
  const std::int64_t bins = segments.plan.bins();
  const block::Scope scope = {.first = tile.first,
                              .transforms = tile.count,
                              .count = segments.signals * segments.count,
                              .buffers = call.buffers,
                              .scratch = call.scratch};
  const Dtype dtype = segments.result_dtype();
  const bool direct = segments.result == Segments::Result::kFold ||
                      segments.output.IsPlain(dtype, scope.count, bins);
  const Runs staged = scope.InScratch(IsComplex(dtype) ? tiling.spectra : 0, dtype, bins);
  ABSL_RETURN_IF_ERROR(
      Check(EnqueueResults(segments, tile, call.scratch + tiling.spectra, tiling.powers,
                           scope.AddressOf(direct ? segments.output.runs : staged), call.stream),
            "taking powers"));
  if (direct) return absl::OkStatus();
  return EnqueueCopy(gpu, plan.copies(), scope, {staged}, bins, segments.output, {}, 0,
                     call.stream);
}

}  // namespace

std::int64_t SegmentsScratchBytes(const Gpu& gpu, const Segments& segments, std::int64_t rows) {
  if (FitsBlock(gpu, segments.plan)) return 0;
  const Tiling tiling(gpu, segments, rows);
  return AddSizes(tiling.rest,
                  std::max(SweepScratchBytes(tiling.tile, segments.plan.points()),
                           TransformScratchBytes(gpu, tiling.transform(), tiling.tile)));
}

std::int64_t SegmentsParts(const Gpu& gpu, const Segments& segments, std::int64_t rows) {
  if (FitsBlock(gpu, segments.plan)) return FusedParts(segments, rows);
  const Tiling tiling(gpu, segments, rows);
  return CeilDiv(tiling.total, tiling.per_part());
}

absl::Status EnqueueSegments(const Gpu& gpu, const Segments& segments, const TransformPlan& plan,
                             const KernelCall& call, const StreamAndWorkArea& place) {
  if (FitsBlock(gpu, segments.plan)) {
    return EnqueueFused(gpu, segments, plan.passes()->first_line(), call);
  }
  const Tiling tiling(gpu, segments, call.rows);
  const Transform transform = tiling.transform();
  const std::array buffers = {call.scratch, call.scratch + tiling.spectra};
  const KernelCall pass = {call.rows, call.buffers, call.scratch + tiling.rest, call.stream};
  const std::int64_t end = std::min(tiling.total, (call.part + 1) * tiling.per_part());
  for (std::int64_t first = call.part * tiling.per_part(); first < end; first += tiling.tile) {
    const SegmentTile tile = {first, std::min(tiling.tile, end - first),
                              reinterpret_cast<std::int32_t*>(call.scratch + tiling.exponents)};
    ABSL_RETURN_IF_ERROR(
        Check(EnqueueFrames(segments, tile, buffers[0], pass), "framing segments"));
    const block::Scope scope = {.transforms = tile.count,
                                .count = tiling.tile,
                                .buffers = buffers.data(),
                                .scratch = pass.scratch};
    ABSL_RETURN_IF_ERROR(plan.Enqueue(transform, scope, place));
    ABSL_RETURN_IF_ERROR(EnqueueOutput(gpu, segments, plan, tiling, tile, call));
  }
  return absl::OkStatus();
}

}  // namespace spectrad::cuda
