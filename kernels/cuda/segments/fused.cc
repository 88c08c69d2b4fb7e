#include "kernels/cuda/segments/fused.h"

#include <algorithm>

#include "kernels/cuda/block/task_builder.h"
#include "kernels/formulas/exponents.h"

namespace spectrad::cuda {
namespace {

using block::Side;

bool Folds(const Segments& segments) { return segments.result == Segments::Result::kFold; }

std::int64_t LinesPerSignal(const Segments& segments) {
  return Folds(segments) ? segments.partials : segments.count;
}

// Cuts the lines and the rounds into parts that take some milliseconds.
struct FusedSchedule {
  FusedSchedule(const Segments& segments, std::int64_t rows)
      : lines(rows * segments.signals * LinesPerSignal(segments)),
        rounds(CeilDiv(segments.count, LinesPerSignal(segments))) {
    const std::int64_t segments_per_part =
        (std::int64_t{1} << 32) / Transform{.plan = segments.plan}.Cost();
    // Few lines leave most of the GPU idle, and then the rounds alone set the time.
    part_rounds = std::min<std::int64_t>(rounds, 256);
    part_lines = std::clamp<std::int64_t>(segments_per_part / part_rounds, 1024, 1 << 30);
  }

  std::int64_t line_parts() const { return CeilDiv(lines, part_lines); }

  std::int64_t lines;
  std::int64_t rounds;
  std::int64_t part_lines;
  std::int64_t part_rounds;
};

Edge SamplesOf(const Segments& segments) {
  Edge edge = {{segments.source, segments.dtype, segments.signals * segments.n}};
  edge.runs.Append({segments.signals, segments.n});
  edge.runs.Append({LinesPerSignal(segments), segments.hop});
  if (segments.length < segments.plan.points()) edge.bounds.end = segments.length;
  if (Folds(segments)) {
    // A partial may have no segment left in the last round.
    edge.bounds.blocks = segments.partials;
    edge.bounds.hop = segments.hop;
    edge.bounds.last = (segments.count - 1) * segments.hop + segments.length;
  }
  return edge;
}

// Leaves the spectrum of each line's segment in shared memory.
//
// A trend needs its samples in range, so the guard comes before it. Without a trend, the guard
// comes after the window, so that a sample that the window hides has no say in the shift.
void TransformSegment(const Segments& segments, const block::LinePlan& plan, const KernelCall& call,
                      std::int64_t lines_per_row, block::TaskBuilder& task) {
  const bool wide_range =
      VisitDtype(segments.dtype, []<typename T>(T) { return kHasWideRange<T>; });
  const block::MultiplyWindow windowing = {
      .halves = plan.layout.halves(),
      .subtracts_level = segments.detrend == Detrend::kConstant,
      .length = static_cast<int>(segments.length),
      .windows = call.buffers[segments.window],
      .refs = reinterpret_cast<const WindowRef*>(call.buffers[segments.window_refs]),
      .lines_per_row = Divisor::Of(lines_per_row)};
  const Edge samples = SamplesOf(segments);
  block::Transfer load = {.side = Side::kSignal,
                          .guarded = wide_range,
                          .round_step = Folds(segments) ? segments.partials * segments.hop : 0};
  if (segments.detrend != Detrend::kNone) {
    task.Load(load, samples);
    if (wide_range) task.AddGuard(Side::kSignal);
    task.Add(block::FindTrend{.positions = plan.before.slots.positions,
                              .length = windowing.length,
                              .linear = segments.detrend == Detrend::kLinear,
                              .halves = windowing.halves});
    task.ApplyWindow(windowing, /*guarded=*/false);
    return task.Transform(Side::kSignal, /*guarded=*/false);
  }
  if (task.LoadsWholePoints(load, samples)) {
    load.windowing = windowing;
    task.Load(load, samples);
  } else {
    load.guarded = false;
    task.Load(load, samples);
    task.ApplyWindow(windowing, wide_range);
  }
  task.Transform(Side::kSignal, wide_range);
}

}  // namespace

std::int64_t FusedParts(const Segments& segments, std::int64_t rows) {
  const FusedSchedule schedule(segments, rows);
  return schedule.line_parts() * CeilDiv(schedule.rounds, schedule.part_rounds);
}

absl::Status EnqueueFused(const Gpu& gpu, const Segments& segments, const block::LinePlan& plan,
                          const KernelCall& call) {
  const FusedSchedule schedule(segments, call.rows);
  const std::int64_t first = call.part % schedule.line_parts() * schedule.part_lines;
  const std::int64_t round = call.part / schedule.line_parts() * schedule.part_rounds;
  const block::Scope scope = {.first = first,
                              .transforms = std::min(schedule.part_lines, schedule.lines - first),
                              .count = segments.signals * LinesPerSignal(segments),
                              .buffers = call.buffers};
  block::TaskBuilder task(gpu, plan, scope);
  task.SetRounds(round, std::min(schedule.rounds, round + schedule.part_rounds));

  TransformSegment(segments, plan, call, scope.count, task);
  if (Folds(segments)) {
    task.FoldPowers({.doubles = segments.doubles_power,
                     .headroom = segments.headroom,
                     .target = reinterpret_cast<double*>(call.buffers[segments.output.runs.buffer]),
                     .partials = Divisor::Of(segments.partials),
                     .segments = segments.count,
                     .bins = static_cast<int>(segments.plan.bins()),
                     .fold = segments.fold});
  } else {
    const bool power = segments.result == Segments::Result::kPower;
    const block::Finish finish = {
        {power ? block::ActionKind::kPower : block::ActionKind::kAmplitude},
        segments.doubles_power,
        segments.headroom};
    task.Store({.side = Side::kSpectrum, .finish = finish}, segments.output);
  }
  return task.Launch(call.stream);
}

}  // namespace spectrad::cuda
