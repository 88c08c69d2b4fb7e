// Convolution. A short kernel is summed directly, so that a sample's rounding error stays within
// the kernel's reach. A longer one is a product of spectra. If the signal is far longer still, that
// goes by overlap-save: blocks that overlap by the kernel's length less one, of which only the
// unwrapped part is kept.

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

constexpr std::int64_t kMostDirectTaps = 64;

// The least length of at least n that is 1, 3, 5 or 7 times a power of two: fast, and few in
// number.
std::int64_t FastLength(std::int64_t n) {
  const int shift = std::max<int>(0, std::bit_width<std::uint64_t>(n - 1) - 3);
  return MultiplySizes(CeilDiv(n, std::int64_t{1} << shift), std::int64_t{1} << shift);
}

// The part of the full convolution that a mode keeps.
struct Part {
  std::int64_t start;
  std::int64_t length;
};

absl::StatusOr<View> Directly(const View& signal, const View& kernel, Part part, Builder& builder) {
  const auto in_floats = [&](const View& view, const View& other) {
    const Dtype floats = FloatsFor(view.dtype);
    const bool shorter = view.shape.back() < other.shape.back();
    if (view.dtype == floats && (shorter || view.strides.back() == 1)) return view;
    return builder.Dense(view, {floats, view.shape}, view.OrderEndingWith({view.rank() - 1}));
  };
  const View a = in_floats(signal, kernel);
  const View b = in_floats(kernel, signal);
  // A complex operand of a real input comes first.
  const bool swapped = IsComplex(b.dtype) && !IsComplex(a.dtype);
  ABSL_ASSIGN_OR_RETURN(
      Broadcast both,
      BroadcastTogether({a.Sliced(a.rank() - 1, 0, 1), b.Sliced(b.rank() - 1, 0, 1)}, builder));
  const View& first = both.views[swapped ? 1 : 0];
  const View& second = both.views[swapped ? 0 : 1];
  Convolve convolve = {
      .pairs = {{first.value, first.dtype, first.value_elements, first.offset},
                {second.value, second.dtype, second.value_elements, second.offset}},
      .first = {a.shape.back(), a.strides.back()},
      .second = {b.shape.back(), b.strides.back()},
      .start = part.start,
      .length = part.length};
  if (swapped) std::swap(convolve.first, convolve.second);
  for (const int axis : both.order) {
    AppendAxis({both.shape[axis], first.shape[axis] == 1 ? 0 : first.strides[axis],
                second.shape[axis] == 1 ? 0 : second.strides[axis]},
               convolve.pairs.axes);
  }
  const int last = first.rank() - 1;
  both.shape[last] = part.length;
  both.order.erase(std::ranges::find(both.order, last));
  both.order.push_back(last);
  View result = builder.NewValue({first.dtype, both.shape}, both.order);
  result.origins = both.origins;
  convolve.target = result.value;
  if (!result.empty()) builder.Add(std::move(convolve));
  return result;
}

// A transform of n points along the last axis, of lines that Normalize has brought into range.
absl::StatusOr<View> FftInRange(v1::FftOptions::Kind kind, std::int64_t n, const View& input,
                                Builder& builder) {
  v1::FftOptions options;
  options.set_kind(kind);
  options.add_lengths(n);
  return LowerFft(options, input, builder, /*in_range=*/true);
}

// The spectrum of each line of n points, as `values` times `factors`. Two spectra can be multiplied
// in that form, where their plain product could overflow or underflow.
struct Spectrum {
  View values;
  View factors;
};

absl::StatusOr<Spectrum> SpectrumOf(const View& input, std::int64_t n, bool real,
                                    Builder& builder) {
  const int last = input.rank() - 1;
  const Axes order = input.OrderEndingWith({last});
  TensorType type = {real ? RealFor(input.dtype) : ComplexFor(input.dtype), input.shape};
  type.shape[last] = n;
  const View padded = builder.Dense(input, type, order);
  const View normalized = builder.NewValue(type, order).WithOriginsOf(input, {last});
  type.dtype = RealFor(input.dtype);
  type.shape[last] = 1;
  const View factors = builder.NewValue(type, order).WithOriginsOf(input, {last});
  if (!factors.empty()) {
    builder.Add(Normalize{padded.value, normalized.value, factors.value, type.dtype,
                          ElementCount(type.shape), real ? n : 2 * n});
  }
  const auto kind = real ? v1::FftOptions::KIND_RFFT : v1::FftOptions::KIND_FFT;
  ABSL_ASSIGN_OR_RETURN(const View values, FftInRange(kind, n, normalized, builder));
  return Spectrum{values, factors};
}

// A part of the circular convolution of length n, along the last axis, of `input` with `operand`.
absl::StatusOr<View> Circular(const View& input, const View& operand, std::int64_t n, Part part,
                              Builder& builder) {
  const bool real = !IsComplex(input.dtype) && !IsComplex(operand.dtype);
  ABSL_ASSIGN_OR_RETURN(const Spectrum first, SpectrumOf(input, n, real, builder));
  ABSL_ASSIGN_OR_RETURN(const Spectrum second, SpectrumOf(operand, n, real, builder));
  ABSL_ASSIGN_OR_RETURN(const View product, Product(first.values, second.values, builder));
  const auto kind = real ? v1::FftOptions::KIND_IRFFT : v1::FftOptions::KIND_IFFT;
  ABSL_ASSIGN_OR_RETURN(const View whole, FftInRange(kind, n, product, builder));
  ABSL_ASSIGN_OR_RETURN(const View factors, Product(first.factors, second.factors, builder));
  return Product(whole.Sliced(whole.rank() - 1, part.start, part.length), factors, builder);
}

// [..., samples] to [..., blocks, block]: all that `part` needs, with zeros beyond both ends.
View Blocks(const View& longer, Part part, std::int64_t overlap, std::int64_t block,
            Builder& builder) {
  const int last = longer.rank() - 1;
  const std::int64_t hop = block - overlap;
  const std::int64_t count = CeilDiv(part.length, hop);
  const std::int64_t lead = overlap - part.start;
  TensorType type = longer.type();
  type.shape[last] = AddSizes(MultiplySizes(count, hop), overlap);
  Shape rotations(longer.rank());
  if (lead > 0) rotations[last] = type.shape[last] - lead;
  const View used = longer.Sliced(last, 0, std::min(longer.shape[last], type.shape[last] - lead));
  View blocks = builder.Dense(used, type, longer.OrderEndingWith({last}), rotations).WithAxis(last);
  blocks.shape[last] = count;
  blocks.strides[last] = hop;
  blocks.shape[last + 1] = block;
  return blocks;
}

absl::StatusOr<View> ByBlocks(const View& signal, const View& kernel, Part part, std::int64_t block,
                              Builder& builder) {
  const std::int64_t overlap = std::min(signal.shape.back(), kernel.shape.back()) - 1;
  const auto in_blocks = [&](const View& view) {
    return view.shape.back() == overlap + 1 ? view.WithAxis(view.rank() - 1)
                                            : Blocks(view, part, overlap, block, builder);
  };
  const View input = in_blocks(signal);
  ABSL_ASSIGN_OR_RETURN(const View kept, Circular(input, in_blocks(kernel), block,
                                                  {overlap, block - overlap}, builder));
  const int last = kept.rank() - 1;
  View joined = builder.Dense(kept, kept.type(), kept.OrderEndingWith({last - 1, last}));
  joined.shape[last] = part.length;
  return joined.WithoutAxis(last - 1);
}

absl::Status Check(const View& signal, const View& kernel) {
  const auto invalid = [&](std::string_view reason) {
    return absl::InvalidArgumentError(
        absl::StrCat(" has a signal of shape ", ShapeToString(signal.shape),
                     " and a kernel of shape ", ShapeToString(kernel.shape), ", but ", reason));
  };
  if (signal.rank() == 0 || kernel.rank() == 0 || signal.shape.back() == 0 ||
      kernel.shape.back() == 0) {
    return invalid("each needs a last axis that is not empty");
  }
  for (int i = 2; i <= std::min(signal.rank(), kernel.rank()); ++i) {
    const std::int64_t a = signal.shape[signal.rank() - i];
    const std::int64_t b = kernel.shape[kernel.rank() - i];
    if (a != b && a != 1 && b != 1) return invalid("their other axes must broadcast");
  }
  if (AddSizes(signal.shape.back(), kernel.shape.back()) > kTooLarge / 32) {
    return absl::ResourceExhaustedError(" has a result over the limit of 2^58 samples");
  }
  return absl::OkStatus();
}

absl::StatusOr<View> AlongLastAxis(const v1::ConvolveOptions& step, const View& signal,
                                   const View& kernel, Builder& builder) {
  ABSL_RETURN_IF_ERROR(Check(signal, kernel));
  builder.rows().Spoil(signal.origins.back());
  builder.rows().Spoil(kernel.origins.back());
  const std::int64_t n = signal.shape.back();
  const std::int64_t m = kernel.shape.back();
  const bool double_precision = IsDoublePrecision(signal.dtype) || IsDoublePrecision(kernel.dtype);
  // A transform converts to its own precision as it pads.
  const auto widened = [&](const View& view) {
    return IsDoublePrecision(view.dtype) == double_precision ? view
                                                             : builder.InPrecision(view, true);
  };
  const View input = widened(signal);
  View operand = widened(kernel);
  if (step.correlate()) {
    const View reversed = operand.Sliced(operand.rank() - 1, m - 1, m, -1);
    ABSL_ASSIGN_OR_RETURN(operand, LowerElementwise(v1::ELEMENTWISE_CONJ, reversed, builder));
  }

  const std::int64_t shorter = std::min(n, m);
  Part part = {0, n + m - 1};
  if (step.mode() == v1::ConvolveOptions::MODE_SAME) part = {(m - 1) / 2, n};
  if (step.mode() == v1::ConvolveOptions::MODE_VALID)
    part = {shorter - 1, std::max(n, m) - shorter + 1};
  if (shorter <= kMostDirectTaps) return Directly(input, operand, part, builder);
  const std::int64_t block =
      std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(1024, 8 * (shorter - 1)));
  if (part.length >= 4 * block) return ByBlocks(input, operand, part, block, builder);
  // What wraps around falls before the part that is kept.
  const std::int64_t length =
      FastLength(std::max(n + m - 1 - part.start, part.start + part.length));
  return Circular(input, operand, length, part, builder);
}

}  // namespace

absl::StatusOr<View> LowerConvolve(const v1::ConvolveOptions& step, const View& signal,
                                   Builder& builder) {
  ABSL_ASSIGN_OR_RETURN(const View kernel, LowerOperand(step.kernel(), ".kernel.", builder));
  if (!step.has_axis()) return AlongLastAxis(step, signal, kernel, builder);
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(".axis", step.axis(), signal.shape));
  const int from_end = signal.rank() - axis;
  if (kernel.rank() != 1 && kernel.rank() < from_end) {
    return absl::InvalidArgumentError(absl::StrCat(".kernel has shape ",
                                                   ShapeToString(kernel.shape),
                                                   ", but needs one axis, or an axis ", -from_end));
  }
  const auto moved = [&](const View& view) {
    return view.WithAxisMoved(std::max(0, view.rank() - from_end), view.rank() - 1);
  };
  ABSL_ASSIGN_OR_RETURN(const View result,
                        AlongLastAxis(step, moved(signal), moved(kernel), builder));
  return result.WithAxisMoved(result.rank() - 1, result.rank() - from_end);
}

}  // namespace spectrad
