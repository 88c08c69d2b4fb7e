// matmul, upfirdn, sosfilt and oscillator.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

// The most terms that a Matmul adds one after another. A longer sum is folded from such slices,
// which bounds its rounding error, and the time of one thread.
constexpr std::int64_t kMostMatmulTerms = 2048;
// One thread adds all the terms of an output of upfirdn, and cannot be stopped meanwhile.
constexpr std::int64_t kMostUpfirdnTerms = std::int64_t{1} << 20;
constexpr std::int64_t kMostSections = 4096;

absl::Status WrongOperand(std::string_view field, const View& operand, const auto&... wanted) {
  return absl::InvalidArgumentError(absl::StrCat(
      field, NameOf(operand.dtype), ShapeToString(operand.shape), ", but ", wanted...));
}

// The types in which an input and its weights are multiplied, of which the first is the result's.
std::pair<Dtype, Dtype> FactorTypes(Dtype input, Dtype weights) {
  const Dtype real = RealFor(IsDoublePrecision(input) ? input : weights);
  const Dtype factor = IsComplex(weights) ? ComplexFor(real) : real;
  return {IsComplex(input) ? ComplexFor(real) : factor, factor};
}

View DenseAs(const View& view, Dtype dtype, const Axes& order, Builder& builder) {
  return builder.Dense(builder.Cast(view, dtype), {dtype, view.shape}, order);
}

// The final state of a sosfilt along `axis`. Its two last axes lie in memory where `axis` does.
struct StateLayout {
  StateLayout(const View& input, int axis, const Axes& input_order, std::int64_t sections)
      : shape(input.WithoutAxis(axis).shape), origins(input.WithoutAxis(axis).origins) {
    shape.insert(shape.end(), {sections, 2});
    origins.resize(shape.size(), kNoOrigin);
    for (const int each : input_order) {
      if (each != axis) order.push_back(each < axis ? each : each - 1);
      if (each == axis) order.insert(order.end(), {input.rank() - 1, input.rank()});
    }
  }

  Shape shape;
  Origins origins;
  Axes order;
};

// The initial state as a dense value like the final one.
absl::StatusOr<View> InitialState(const View& given, const StateLayout& layout, Dtype dtype,
                                  Builder& builder) {
  View state = given.WithRank(layout.shape.size());
  bool fits = state.rank() == layout.shape.size();
  for (int axis = 0; fits && axis < state.rank(); ++axis) {
    if (builder.Broadcasts(state, axis)) {
      state.shape[axis] = layout.shape[axis];
      state.strides[axis] = 0;
    } else if (state.shape[axis] == layout.shape[axis]) {
      builder.rows().Tie(layout.origins[axis], state.origins[axis]);
    } else {
      fits = false;
    }
  }
  if (fits) return DenseAs(state, dtype, layout.order, builder);
  return WrongOperand(".state is ", given, "must broadcast to ", ShapeToString(layout.shape));
}

// The frequency and the start of each line, as the parts of a complex128, with length 1 along the
// axis that is `from_end` from the end.
absl::StatusOr<View> Tunings(const v1::OscillatorOptions& step, int from_end, Builder& builder) {
  const auto lower = [&](const v1::Operand& operand,
                         std::string_view field) -> absl::StatusOr<View> {
    ABSL_ASSIGN_OR_RETURN(const View view,
                          LowerOperand(operand, absl::StrCat(field, "."), builder));
    if (IsComplex(view.dtype) || view.WithRank(from_end).shape.end()[-from_end] != 1) {
      return WrongOperand(absl::StrCat(field, " is "), view, "must be real, with length 1 on axis ",
                          -from_end);
    }
    return builder.Cast(view, Dtype::kFloat64).WithRank(from_end);
  };
  const double scalar = step.start().scalar();
  if (std::fabs(scalar) > 0x1p53 || scalar != std::floor(scalar)) {
    return absl::InvalidArgumentError(absl::StrCat(
        ".start.scalar is ", scalar, ", but must be a whole number of at most 2^53 in size"));
  }
  v1::Operand zero;
  zero.set_scalar(0);
  ABSL_ASSIGN_OR_RETURN(const View frequency, lower(step.frequency(), ".frequency"));
  ABSL_ASSIGN_OR_RETURN(const View start, lower(step.has_start() ? step.start() : zero, ".start"));
  return ComplexOf(frequency, start, builder);
}

}  // namespace

absl::StatusOr<View> LowerMatmul(const v1::Operand& step, const View& input, Builder& builder) {
  ABSL_RETURN_IF_ERROR(NeedAnAxis(input.shape));
  ABSL_ASSIGN_OR_RETURN(const View given, LowerOperand(step, ".", builder));
  const int last = input.rank() - 1;
  const std::int64_t n = input.shape[last];
  if (given.rank() != 2 || given.shape[0] != n) {
    return WrongOperand(" has the operand ", given, "an input of shape ",
                        ShapeToString(input.shape), " needs a matrix [", n, ", m]");
  }
  builder.rows().Spoil(input.origins[last]);
  builder.SpoilAll(given);
  const auto [dtype, matrix_dtype] = FactorTypes(input.dtype, given.dtype);
  Axes order = input.OrderEndingWith({last});
  const View source = DenseAs(input, dtype, order, builder);
  TensorType type = source.type();
  type.shape[last] = given.shape[1];
  if (input.empty() || given.shape[1] == 0) {
    return builder.Zeros(source, type, order).WithOriginsOf(input, {last});
  }

  const View matrix = builder.Cast(given, matrix_dtype);
  const std::int64_t terms = CeilDiv(n, CeilDiv(n, kMostMatmulTerms));
  const std::int64_t slices = CeilDiv(n, terms);
  const std::int64_t lines = CountBefore(last, input.shape, order);
  type.shape.insert(type.shape.begin() + last, slices);
  order.push_back(last + 1);
  const View partials = builder.NewValue(type, order).WithOriginsOf(input, {last});
  builder.Add(
      Matmul{.source = {source.value, source.value_elements},
             .matrix = {matrix.value, matrix.value_elements},
             .target = partials.value,
             .bands = builder.NewValue({Dtype::kInt64, {slices, given.shape[1]}}, {0, 1}).value,
             .dtype = dtype,
             .matrix_dtype = matrix_dtype,
             .lines = lines,
             .n = n,
             .m = given.shape[1],
             .terms = terms,
             .matrix_offset = matrix.offset,
             .term_stride = matrix.strides[0],
             .column_stride = matrix.strides[1]});
  if (slices == 1) return partials.WithoutAxis(last);
  return FoldAxis(partials, last, Reduction::kSum, 1, dtype, builder);
}

absl::StatusOr<View> LowerUpfirdn(const v1::UpfirdnOptions& step, const View& input,
                                  Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  ABSL_ASSIGN_OR_RETURN(const View given, LowerOperand(step.taps(), ".taps.", builder));
  if (given.rank() != 1 || given.empty()) {
    return WrongOperand(".taps is ", given, "must have one axis that is not empty");
  }
  Upfirdn filter = {.n = input.shape[axis],
                    .m = given.shape[0],
                    .up = step.up() != 0 ? step.up() : 1,
                    .down = step.down() != 0 ? step.down() : 1};
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".up", filter.up, 1));
  ABSL_RETURN_IF_ERROR(NeedAtLeast(".down", filter.down, 1));
  const std::int64_t upsampled =
      filter.n == 0 ? 0 : AddSizes(MultiplySizes(filter.n - 1, filter.up), filter.m);
  if (upsampled == kTooLarge) {
    return absl::ResourceExhaustedError(".up takes the signal over the limit of 2^63 samples");
  }
  if (const std::int64_t terms = std::min(filter.n, CeilDiv(filter.m, filter.up));
      terms > kMostUpfirdnTerms) {
    return absl::ResourceExhaustedError(absl::StrCat(
        ".taps gives an output ", terms, " terms, but the limit is 2^20; use convolve"));
  }
  builder.rows().Spoil(input.origins[axis]);
  builder.SpoilAll(given);

  std::tie(filter.dtype, filter.taps_dtype) = FactorTypes(input.dtype, given.dtype);
  const Axes order = input.OrderEndingWith({axis});
  TensorType type = {filter.dtype, input.shape};
  filter.length = type.shape[axis] = CeilDiv(upsampled, filter.down);
  View result = builder.NewValue(type, order).WithOriginsOf(input, {axis});
  if (result.empty()) return result;
  filter.source = DenseAs(input, filter.dtype, order, builder).value;
  filter.taps = {DenseAs(given, filter.taps_dtype, {0}, builder).value, filter.m};
  filter.target = result.value;
  filter.lines = CountBefore(axis, input.shape, order);
  builder.Add(filter);
  return result;
}

absl::StatusOr<Outputs> LowerSosfilt(const v1::SosfiltOptions& step, const View& input,
                                     Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  if (input.rank() == kMaxAxes) return TooManyAxes(" has a state that", kMaxAxes + 1);
  ABSL_ASSIGN_OR_RETURN(const View sections, LowerOperand(step.sections(), ".sections.", builder));
  if (IsComplex(sections.dtype) || sections.rank() != 2 || sections.shape[1] != 6 ||
      sections.empty()) {
    return WrongOperand(".sections is ", sections, "must be real [sections, 6], and not empty");
  }
  if (sections.shape[0] > kMostSections) {
    return absl::ResourceExhaustedError(absl::StrCat(
        ".sections has ", sections.shape[0], " sections, but the limit is ", kMostSections));
  }
  builder.rows().Spoil(input.origins[axis]);
  builder.SpoilAll(sections);

  const Axes order = input.Order();
  const StateLayout layout(input, axis, order, sections.shape[0]);
  View given;
  if (step.has_state()) {
    ABSL_ASSIGN_OR_RETURN(given, LowerOperand(step.state(), ".state.", builder));
  }
  const bool complex = IsComplex(input.dtype) || IsComplex(given.dtype);
  const Dtype dtype = complex ? ComplexFor(input.dtype) : RealFor(input.dtype);
  const Dtype wide = complex ? Dtype::kComplex128 : Dtype::kFloat64;
  Sosfilt filter = {.dtype = RealFor(dtype), .n = input.shape[axis], .sections = sections.shape[0]};
  if (step.has_state()) {
    ABSL_ASSIGN_OR_RETURN(const View initial, InitialState(given, layout, wide, builder));
    filter.initial_state = initial.value;
  }
  Outputs outputs = builder.NewValue({dtype, input.shape}, order).WithOriginsOf(input, {axis});
  View& state = outputs.state.emplace(builder.NewValue({wide, layout.shape}, layout.order));
  state.origins = layout.origins;
  if (state.empty()) return outputs;

  filter.source = DenseAs(input, dtype, order, builder).value;
  filter.coefficients = DenseAs(sections, Dtype::kFloat64, {0, 1}, builder).value;
  filter.target = outputs.output.value;
  filter.final_state = state.value;
  filter.outer = CountBefore(axis, input.shape, order);
  filter.inner = MultiplySizes(state.strides.back(), complex ? 2 : 1);
  const auto doubles = [&](bool needed, const Shape& shape) {
    return builder.NewValue({Dtype::kFloat64, {needed ? ElementCount(shape) : 0}}, {0}).value;
  };
  filter.between = doubles(filter.groups() > 1, {filter.outer, filter.n, filter.inner});
  filter.starts =
      doubles(filter.chunks() > 1, {filter.outer, filter.chunks(), filter.inner, Sosfilt::kOrder});
  filter.transitions = doubles(true, {filter.powers(), Sosfilt::kOrder, Sosfilt::kOrder, 2});
  builder.Add(filter);
  return outputs;
}

absl::StatusOr<View> LowerOscillator(const v1::OscillatorOptions& step, const View& input,
                                     Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const int input_axis, ResolveAxis(".axis", AxisOf(step), input.shape));
  if (step.sample_rate() < 0 || !std::isfinite(step.sample_rate())) {
    return absl::InvalidArgumentError(
        absl::StrCat(".sample_rate is ", step.sample_rate(), ", but must be positive and finite"));
  }
  builder.rows().Spoil(input.origins[input_axis]);
  const int from_end = input.rank() - input_axis;
  ABSL_ASSIGN_OR_RETURN(const View tunings, Tunings(step, from_end, builder));
  const int axis = tunings.rank() - from_end;
  const Axes order = tunings.OrderEndingWith({axis});
  TensorType type = {ComplexFor(input.dtype), tunings.shape};
  type.shape[axis] = input.shape[input_axis];
  const View phasors = builder.NewValue(type, order).WithOriginsOf(tunings, {axis});
  if (!phasors.empty()) {
    const double sample_rate = step.sample_rate() != 0 ? step.sample_rate() : 1;
    builder.Add(Phasors{builder.Dense(tunings, tunings.type(), order).value,
                        builder.AddScalar("sample_rate", sample_rate), phasors.value, type.dtype,
                        ElementCount(tunings.shape), type.shape[axis]});
  }
  return Product(input, phasors, builder);
}

}  // namespace spectrad
