#include "kernels/cpu/fft/transform.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "kernels/cpu/edges.h"
#include "kernels/cpu/normalize.h"
#include "kernels/formulas/exponents.h"

namespace spectrad::cpu {
namespace {

// Which of a transform's ends are used where they lie.
struct DirectEnds {
  explicit DirectEnds(const Transform& transform) {
    const PlanKey& key = transform.plan;
    const PlanKey last = key.Last();
    input = IsDirect(transform.input, key.input_dtype(), key.inputs());
    output = !transform.fold && IsDirect(transform.output, last.output_dtype(), last.outputs());
    // The way back ends where the way there began.
    input_bytes = !input || (key.and_back && !output) ? key.input_bytes() : 0;
    output_bytes = key.and_back || !output ? key.output_bytes() : 0;
  }

  bool input;
  bool output;
  // Of the blocks of TransformScratch.
  std::int64_t input_bytes;
  std::int64_t output_bytes;
};

// What a thread keeps from one run to the next.
struct TransformScratch {
  // The points before and after the way there, where they cannot stay in their buffers.
  Scratch::Block input;
  Scratch::Block output;
  Scratch forth;
  Scratch back;
};

void RunOneWay(const Fft& fft, const PlanKey& key, double scale, bool in_range,
               const std::byte* source, std::byte* target, Scratch& scratch, Workers& workers) {
  VisitPrecision(key.real_dtype(), [&]<typename Real>(Real) {
    const int shift = in_range ? 0
                               : ShiftOf(reinterpret_cast<const Real*>(source),
                                         key.input_bytes() / sizeof(Real), workers);
    fft.Run(source, PowerOfTwo<Real>(-shift), target, scratch, workers);
    if (scale == 1 && shift == 0) return;
    Real* reals = reinterpret_cast<Real*>(target);
    CopyScaled<Real>(reals, key.output_bytes() / sizeof(Real), scale, PowerOfTwo<Real>(shift),
                     reals, workers);
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<FftPlan>> FftPlan::Create(const PlanKey& key) {
  auto plan = std::make_shared<FftPlan>();
  ABSL_ASSIGN_OR_RETURN(plan->forth, Fft::Create(key.Forth()));
  if (key.and_back) {
    ABSL_ASSIGN_OR_RETURN(plan->back, Fft::Create(key.Back()));
  }
  return plan;
}

std::int64_t FftPlan::TableBytes(const PlanKey& key) {
  return AddSizes(Fft::FootprintOf(key.Forth()).tables,
                  key.and_back ? Fft::FootprintOf(key.Back()).tables : 0);
}

Footprint FootprintOf(const Transform& transform) {
  const DirectEnds ends(transform);
  Footprint all = {.scratch = AddSizes(ends.input_bytes, ends.output_bytes)};
  const auto add = [&](const PlanKey& key) {
    const Footprint way = Fft::FootprintOf(key);
    all.scratch = AddSizes(all.scratch, way.scratch);
    all.per_thread = std::max(all.per_thread, way.per_thread);
  };
  add(transform.plan.Forth());
  if (transform.plan.and_back) add(transform.plan.Back());
  return all;
}

void RunTransform(const Transform& transform, const FftPlan& plan, std::int64_t rows,
                  std::byte* const* buffers, Workers& workers) {
  const PlanKey key = transform.plan.Forth(), last = transform.plan.Last();
  const DirectEnds ends(transform);
  const auto run_one = [&](std::int64_t i, TransformScratch& scratch) {
    const DenseRun in = {i, transform.count, key.input_dtype(), key.inputs(), buffers};
    const DenseRun out = {i, transform.count, last.output_dtype(), last.outputs(), buffers};
    std::byte* input =
        ends.input_bytes > 0 ? scratch.input.Get(ends.input_bytes, workers) : nullptr;
    std::byte* output =
        ends.output_bytes > 0 ? scratch.output.Get(ends.output_bytes, workers) : nullptr;
    if ((input == nullptr && ends.input_bytes > 0) || (output == nullptr && ends.output_bytes > 0))
      return;

    if (!ends.input) ReadEdge(transform.input, in, input, workers);
    const std::byte* source = ends.input ? AddressOf(transform.input.runs, in) : input;
    std::byte* result = ends.output ? AddressOf(transform.output.runs, out)
                        : plan.back ? input
                                    : output;
    RunOneWay(*plan.forth, key, transform.scale, transform.in_range, source,
              plan.back ? output : result, scratch.forth, workers);
    if (plan.back) {
      ApplyChain(transform.between,
                 {i, transform.count, key.output_dtype(), key.outputs(), buffers}, output, workers);
      RunOneWay(*plan.back, last, transform.back_scale, transform.in_range, output, result,
                scratch.back, workers);
    }
    if (!ends.output) WriteEdge(transform.output, transform.fold, out, result, workers);
  };
  ForEachTransform<TransformScratch>(key, rows * transform.count, workers, run_one);
}

}  // namespace spectrad::cpu
