#include "kernels/steps/convolve_spectra.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/formulas/exponents.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// The least length of at least n that is 1, 3, 5 or 7 times a power of two: fast, and few in
// number.
std::int64_t FastLength(std::int64_t n) {
  const int shift = std::max<int>(0, std::bit_width<std::uint64_t>(n - 1) - 3);
  return MultiplySizes(CeilDiv(n, std::int64_t{1} << shift), std::int64_t{1} << shift);
}

// How the longer side is cut. Point p of block b is sample `start` + b * hop + p, of the longer
// side before the transform and of the full convolution after it.
struct Blocking {
  Blocking(std::int64_t longer, std::int64_t shorter, ConvolutionPart part)
      : overlap(RoundUpSize(shorter - 1, 8)),
        // Blocks of up to 4,096 points are as quick as shorter ones, and waste less.
        length(std::bit_ceil<std::uint64_t>(
            std::max(4 * overlap, std::min<std::int64_t>(16 * overlap, 4096)))),
        hop(length - overlap),
        count(CeilDiv(part.length, hop)),
        start(part.start - overlap) {
    if (part.length >= 2 * length) return;
    // One block. What wraps around falls before the part that is kept.
    length = FastLength(std::max(longer + shorter - 1 - part.start, part.start + part.length));
    overlap = part.start;
    count = 1;
    start = hop = 0;
  }

  std::int64_t overlap;
  std::int64_t length;
  std::int64_t hop;
  std::int64_t count;
  std::int64_t start;
};

// A side whose lines are `values` = (`values` * `inverses`) * `factors`, with the bracket in range.
// Two spectra can be multiplied in that form, where their plain product could overflow or
// underflow.
struct RangedSide {
  View values;
  // Nothing if its type is always in range.
  std::optional<View> factors = {};
  std::optional<View> inverses = {};
};

RangedSide InRange(const View& view, Builder& builder) {
  const int last = view.rank() - 1;
  const Axes order = view.OrderEndingWith({last});
  if (!VisitDtype(view.dtype, []<typename T>(T) { return kHasWideRange<T>; })) {
    return {builder.Dense(view, view.type(), order)};
  }
  const View values = builder.Dense(view, {FloatsFor(view.dtype), view.shape}, order);
  TensorType type = {RealFor(view.dtype), view.shape};
  type.shape[last] = 1;
  const View factors = builder.NewValue(type, order).WithOriginsOf(view, {last});
  const View inverses = builder.NewValue(type, order);
  const std::int64_t runs = ElementCount(type.shape);
  const std::int64_t n = MultiplySizes(view.shape[last], IsComplex(view.dtype) ? 2 : 1);
  builder.Add(FindShifts{values.value, factors.value, inverses.value, type.dtype, runs, n,
                         MultiplySizes(runs, n)});
  return {values, factors, inverses};
}

// The runs of a Transform that goes through `blocks` of each line of a tensor.
struct Lines {
  // Those of `view`, which broadcasts to the lines.
  Runs RunsOf(const View& given, std::int64_t hop, Builder& builder) const {
    View view = given.WithRank(shape.size());
    const int last = view.rank() - 1;
    Runs runs = {view.value, view.dtype, view.value_elements, view.offset};
    for (const int axis : order) {
      if (axis == last) continue;
      if (view.shape[axis] == 1) view.strides[axis] = 0;
      view.shape[axis] = shape[axis];
      runs.Append({shape[axis], view.strides[axis]});
    }
    if (runs.axes.size() >= Runs::kMaxAxes) {
      return RunsOf(builder.Dense(view, view.type(), order), hop, builder);
    }
    runs.Append({blocks, hop});
    runs.stride = view.shape[last] == 1 ? 0 : view.strides[last];
    return runs;
  }

  // A product with `factor`, if there is one.
  Chain Times(const std::optional<View>& factor, bool complex, Builder& builder) const {
    if (!factor) return {};
    return {{{Function::kMultiply, complex}}, {RunsOf(*factor, 0, builder)}};
  }

  std::int64_t count() const {
    return MultiplySizes(ElementCount(absl::MakeSpan(shape).first(shape.size() - 1)), blocks);
  }

  Shape shape;
  // It ends with the last axis.
  Axes order;
  std::int64_t blocks = 1;
};

// It has the scale of the way back too.
View SpectrumOf(const RangedSide& side, const PlanKey& plan, Builder& builder) {
  const View& values = side.values;
  const Lines lines = {values.shape, values.OrderEndingWith({values.rank() - 1})};
  TensorType type = {plan.output_dtype(), values.shape};
  type.shape.back() = plan.bins();
  View spectrum = builder.NewValue(type, lines.order);
  builder.Add(Transform{.input = {lines.RunsOf(values, 0, builder),
                                  {.end = values.shape.back()},
                                  lines.Times(side.inverses, IsComplex(values.dtype), builder)},
                        .plan = plan,
                        .count = lines.count(),
                        .scale = 1.0 / plan.points(),
                        .in_range = true,
                        .output = {lines.RunsOf(spectrum, 0, builder)}});
  return spectrum;
}

}  // namespace

absl::StatusOr<View> ConvolveSpectra(const View& input, const View& operand, ConvolutionPart part,
                                     Builder& builder) {
  const auto first_of = [](const View& view) { return view.Sliced(view.rank() - 1, 0, 1); };
  ABSL_ASSIGN_OR_RETURN(const Broadcast both,
                        BroadcastTogether({first_of(input), first_of(operand)}, builder));
  const bool complex = IsComplex(input.dtype) || IsComplex(operand.dtype);
  const int last = both.shape.size() - 1;
  Lines lines = {both.shape, both.order};
  lines.shape[last] = part.length;
  lines.order.erase(std::ranges::find(lines.order, last));
  lines.order.push_back(last);
  View result = builder.NewValue(
      {complex ? ComplexFor(input.dtype) : RealFor(input.dtype), lines.shape}, lines.order);
  result.origins = both.origins;
  if (result.empty()) return result;

  const bool swap = operand.shape.back() > input.shape.back();
  const RangedSide longer = InRange(swap ? operand : input, builder);
  const RangedSide shorter = InRange(swap ? input : operand, builder);
  const std::int64_t n = longer.values.shape.back();
  const Blocking blocks(n, shorter.values.shape.back(), part);
  lines.blocks = blocks.count;
  PlanKey plan = {complex ? PlanKey::Domain::kComplex : PlanKey::Domain::kRealInput,
                  false,
                  IsDoublePrecision(input.dtype),
                  {1, 1, blocks.length}};
  const View spectrum = SpectrumOf(shorter, plan, builder);
  std::optional<View> factors = longer.factors ? longer.factors : shorter.factors;
  if (longer.factors && shorter.factors) {
    ABSL_ASSIGN_OR_RETURN(factors, Product(*longer.factors, *shorter.factors, builder));
  }

  plan.and_back = true;
  Transform transform = {
      .input = {lines.RunsOf(longer.values, blocks.hop, builder),
                {.blocks = blocks.count,
                 .hop = blocks.hop,
                 .first = -blocks.start,
                 .last = n - blocks.start},
                lines.Times(longer.inverses, IsComplex(longer.values.dtype), builder)},
      .plan = plan,
      .count = lines.count(),
      .in_range = true,
      .between = lines.Times(spectrum, /*complex=*/true, builder),
      .output = {lines.RunsOf(result, blocks.hop, builder),
                 {.begin = blocks.overlap,
                  .blocks = blocks.count,
                  .hop = blocks.hop,
                  .last = blocks.overlap + part.length},
                 lines.Times(factors, complex, builder)}};
  transform.input.runs.offset += blocks.start;
  transform.output.runs.offset -= blocks.overlap * transform.output.runs.stride;
  builder.Add(std::move(transform));
  return result;
}

}  // namespace spectrad
