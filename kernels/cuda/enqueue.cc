#include "kernels/cuda/enqueue.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/dense_transform.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/cuda/segments/segments.h"
#include "kernels/cuda/select/select.h"
#include "kernels/cuda/sweep.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cuda {
namespace {

// The device memory that a primitive needs besides its buffers. There is no catch-all, so that a
// new primitive must say.
struct ScratchBytes {
  const Gpu& gpu;
  std::int64_t rows;

  std::int64_t operator()(const Transform& transform) const {
    return TransformScratchBytes(gpu, transform, MultiplySizes(rows, transform.count));
  }
  std::int64_t operator()(const Select& select) const {
    return SelectScratchBytes(ProblemOf(select, rows, gpu.properties()));
  }
  std::int64_t operator()(const Segments& segments) const {
    return SegmentsScratchBytes(gpu, segments, rows);
  }
  std::int64_t operator()(const FindShifts& find) const {
    return SweepScratchBytes(MultiplySizes(rows, find.runs), find.n);
  }
  std::int64_t operator()(const Window& window) const {
    return SweepScratchBytes(rows, window.length);
  }
  std::int64_t operator()(const OneOf<MarkPeaks, PickPeaks> auto& peaks) const {
    return PeaksScratchBytes(peaks, rows);
  }
  std::int64_t operator()(const OneOf<Gather, Map> auto&) const { return 0; }
  std::int64_t operator()(const HasFormula auto&) const { return 0; }
};

struct Enqueuer {
  const Gpu& gpu;
  Plan* plan;
  std::int64_t rows;
  std::int64_t part;
  const Memory& memory;
  const StreamAndWorkArea& place;
  block::SharedLaunch* shared;

  std::byte* At(int buffer) const { return memory.buffers[buffer]; }

  KernelCall Call() const {
    return {rows, memory.buffers.data(), memory.scratch, place.stream, part};
  }

  absl::Status CheckCount(std::int64_t transforms_in_row) const {
    if (MultiplySizes(rows, transforms_in_row) < block::kMostTransforms) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "on a GPU, one row must have fewer than 2^31 transforms or segments in a step");
  }

  absl::Status operator()(const auto& primitive) const {
    return Check(EnqueueKernel(primitive, Call()), "running a kernel");
  }

  absl::Status operator()(const Segments& segments) const {
    ABSL_RETURN_IF_ERROR(CheckCount(MultiplySizes(segments.signals, segments.count)));
    return EnqueueSegments(gpu, segments, static_cast<TransformPlan&>(*plan), Call(), place);
  }

  absl::Status operator()(const Gather& gather) const {
    return Check(EnqueueGather(gather, rows, At(gather.source), At(gather.target), place.stream),
                 "gathering");
  }

  absl::Status operator()(const Transform& transform) const {
    ABSL_RETURN_IF_ERROR(CheckCount(transform.count));
    const std::int64_t first = part * TransformsPerPart(transform.plan);
    const std::int64_t count =
        std::min(rows * transform.count - first, TransformsPerPart(transform.plan));
    const block::Scope scope = {.first = first,
                                .transforms = count,
                                .count = transform.count,
                                .buffers = memory.buffers.data(),
                                .scratch = memory.scratch};
    return static_cast<TransformPlan&>(*plan).Enqueue(transform, scope, place, shared);
  }

  absl::Status operator()(const Select& select) const {
    const SelectProblem problem = ProblemOf(select, rows, gpu.properties());
    const SelectBuffers buffers = {At(select.source), At(select.values),
                                   reinterpret_cast<std::int64_t*>(At(select.indices)),
                                   memory.scratch};
    return Check(EnqueueSelect(select, problem, ChoosePlan(problem), buffers, place.stream),
                 "selecting");
  }
};

}  // namespace

std::int64_t BufferBytes(std::int64_t row_bytes, std::int64_t rows) {
  return RoundUpSize(WithSpareRows(MultiplySizes(row_bytes, rows)), 256);
}

std::int64_t MemoryBytes(const Gpu& gpu, const Program& program, std::int64_t rows) {
  std::int64_t bytes = 0;
  for (const Primitive& primitive : program.primitives) {
    bytes = std::max(bytes, std::visit(ScratchBytes{gpu, rows}, primitive));
  }
  for (const std::int64_t row_bytes : program.buffer_bytes) {
    bytes = AddSizes(bytes, BufferBytes(row_bytes, rows));
  }
  return bytes;
}

Memory PlaceMemory(const Program& program, std::int64_t rows, std::byte* block) {
  Memory memory;
  for (const std::int64_t row_bytes : program.buffer_bytes) {
    memory.buffers.push_back(block);
    block += BufferBytes(row_bytes, rows);
  }
  memory.scratch = block;
  return memory;
}

std::int64_t PartsOf(const Gpu& gpu, const Primitive& primitive, std::int64_t rows) {
  if (const auto* transform = std::get_if<Transform>(&primitive)) {
    return CeilDiv(rows * transform->count, TransformsPerPart(transform->plan));
  }
  if (const auto* segments = std::get_if<Segments>(&primitive))
    return SegmentsParts(gpu, *segments, rows);
  if (const auto* pick = std::get_if<PickPeaks>(&primitive)) return PickParts(*pick);
  return FormulaParts(primitive, rows);
}

absl::Status Enqueue(const Gpu& gpu, const Primitive& primitive, Plan* plan, std::int64_t rows,
                     std::int64_t part, const Memory& memory, const StreamAndWorkArea& place,
                     block::SharedLaunch* shared) {
  return std::visit(Enqueuer{gpu, plan, rows, part, memory, place, shared}, primitive);
}

}  // namespace spectrad::cuda
