#include "kernels/cuda/fft/transform.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/copy_task.h"
#include "kernels/cuda/fft/dense_transform.h"

namespace spectrad::cuda {
namespace {

// The slowest transforms take about ten milliseconds for this much data.
constexpr std::int64_t kPartBytes = std::int64_t{256} << 20;

std::int64_t LargerSideBytes(const PlanKey& key) {
  return std::max(key.input_bytes(), key.output_bytes());
}

// Where the transforms of the scope lie if the edge is plain, or else null.
std::byte* PlainAddress(const Edge& edge, Dtype dtype, std::int64_t points,
                        const block::Scope& scope) {
  Edge from_start = edge;
  if (edge.runs.buffer == block::Scope::kScratch) from_start.runs.offset = 0;
  if (!from_start.IsPlain(dtype, scope.count, points)) return nullptr;
  return scope.AddressOf(edge.runs) + scope.first * points * BytesOf(dtype);
}

}  // namespace

// How many transforms run at a time, and where the parts of their scratch start.
struct TransformPlan::Scratch {
  Scratch(const Transform& transform, const PassLayouts& layouts, std::int64_t count) {
    const PlanKey& key = transform.plan;
    const bool dense = layouts.passes.empty();
    // Passes gain nothing from pieces that fit the L2 cache, as ./dev bench kernels shows.
    at_once = std::min(count, dense ? TileCount(key) : TransformsPerPart(key));
    const std::int64_t room = dense ? std::bit_ceil<std::uint64_t>(at_once) : at_once;
    const auto take = [&](bool needed, std::int64_t each) {
      return std::exchange(
          rest, needed ? RoundUpSize(AddSizes(rest, MultiplySizes(room, each)), 256) : rest);
    };
    const PlanKey last = key.Last();
    const bool two_ways = key.and_back && !PassPlan::CanTurn(key, layouts);
    const bool plain_input =
        transform.input.IsPlain(key.input_dtype(), transform.count, key.inputs());
    const bool plain_output =
        !transform.fold &&
        transform.output.IsPlain(last.output_dtype(), transform.count, last.outputs());
    input = take(two_ways || (dense && !plain_input), LargerSideBytes(key));
    output = take(dense && (two_ways || !plain_output), LargerSideBytes(key));
    partials = take(dense && transform.fold, CopyScratchBytes(key.points()));
  }

  std::int64_t at_once = 1;
  // Dense copies. The first also holds what lies between the ways there and back.
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t partials = 0;
  // For the passes or for EnqueueDense().
  std::int64_t rest = 0;
};

absl::Status TransformPlan::Enqueue(const Transform& transform, block::Scope scope,
                                    const StreamAndWorkArea& place,
                                    block::SharedLaunch* shared) const {
  static const PassLayouts& no_passes = *new PassLayouts;
  const PassLayouts& layouts = passes_ ? passes_->layouts() : no_passes;
  if (layouts.passes.size() == 1)
    return passes_->Enqueue(transform, scope, 0, place.stream, shared);
  const PlanKey& key = transform.plan;
  const Scratch at(transform, layouts, scope.transforms);
  for (const std::int64_t end = scope.first + scope.transforms; scope.first < end;
       scope.first += at.at_once) {
    scope.transforms = std::min(at.at_once, end - scope.first);
    if (!key.and_back || PassPlan::CanTurn(key, layouts)) {
      ABSL_RETURN_IF_ERROR(EnqueueOneWay(transform, forth_.get(), scope, at, place));
      continue;
    }
    const Runs middle = scope.InScratch(at.input, key.output_dtype(), key.outputs());
    const auto [forth, back] = transform.SplitAt(middle);
    ABSL_RETURN_IF_ERROR(EnqueueOneWay(forth, forth_.get(), scope, at, place));
    ABSL_RETURN_IF_ERROR(EnqueueOneWay(back, back_.get(), scope, at, place));
  }
  return absl::OkStatus();
}

absl::Status TransformPlan::EnqueueOneWay(const Transform& transform, ComplexPlan* dense,
                                          const block::Scope& scope, const Scratch& at,
                                          const StreamAndWorkArea& place) const {
  if (passes_) return passes_->Enqueue(transform, scope, at.rest, place.stream);
  const PlanKey& key = transform.plan;
  const std::byte* source = PlainAddress(transform.input, key.input_dtype(), key.inputs(), scope);
  if (source == nullptr) {
    const Edge copy = {scope.InScratch(at.input, key.input_dtype(), key.inputs())};
    ABSL_RETURN_IF_ERROR(EnqueueCopy(gpu_, *copies_, scope, transform.input, key.inputs(), copy, {},
                                     0, place.stream));
    source = scope.scratch + at.input;
  }
  std::byte* target = PlainAddress(transform.output, key.output_dtype(), key.outputs(), scope);
  const bool copies = transform.fold || target == nullptr || target == source;
  ABSL_RETURN_IF_ERROR(EnqueueDense({key, transform.scale, transform.in_range, scope.transforms},
                                    *dense, source, copies ? scope.scratch + at.output : target,
                                    scope.scratch + at.rest, place));
  if (!copies) return absl::OkStatus();
  const Edge copy = {scope.InScratch(at.output, key.output_dtype(), key.outputs())};
  return EnqueueCopy(gpu_, *copies_, scope, copy, key.outputs(), transform.output, transform.fold,
                     at.partials, place.stream);
}

bool FitsBlock(const Gpu& gpu, const PlanKey& key) {
  if (key.points() > gpu.shared_bytes()) return false;
  return PassLayouts::For(key, gpu.shared_bytes(), /*best=*/false).passes.size() == 1;
}

std::int64_t TransformsPerPart(const PlanKey& key) {
  // A power of two, so that it is a number of whole tiles.
  return std::bit_floor<std::uint64_t>(
      std::max<std::int64_t>(1, kPartBytes / LargerSideBytes(key)));
}

std::int64_t TransformScratchBytes(const Gpu& gpu, const Transform& transform, std::int64_t count) {
  const PlanKey& key = transform.plan;
  const PassLayouts layouts = PassLayouts::For(key, gpu.shared_bytes(), /*best=*/false);
  if (layouts.passes.size() == 1) return 0;
  const TransformPlan::Scratch at(transform, layouts, count);
  if (!layouts.passes.empty()) return at.rest + at.at_once * PassPlan::ScratchBytes(transform);
  const auto dense_bytes = [&](const PlanKey& way, double scale) {
    return DenseScratchBytes(gpu, {way, scale, transform.in_range, at.at_once});
  };
  return AddSizes(at.rest,
                  std::max(dense_bytes(key.Forth(), transform.scale),
                           key.and_back ? dense_bytes(key.Last(), transform.back_scale) : 0));
}

}  // namespace spectrad::cuda
