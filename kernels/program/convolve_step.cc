// Convolution as a product of spectra. A long signal with a short kernel goes by overlap-save:
// blocks that overlap by the kernel's length less one, of which only the unwrapped part is kept.

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/program/lowering.h"

namespace spectrad {
namespace {

// The least length of at least n that is 1, 3, 5 or 7 times a power of two: fast, and few in
// number.
std::int64_t FastLength(std::int64_t n) {
  const int shift = std::max<int>(0, std::bit_width<std::uint64_t>(n - 1) - 3);
  return MultiplySizes(CeilDiv(n, std::int64_t{1} << shift), std::int64_t{1} << shift);
}

// The circular convolution of length n, along the last axis, of `input` with `operand`.
absl::StatusOr<View> Circular(const View& input, const View& operand, std::int64_t n,
                              Builder& builder) {
  const bool real = !IsComplex(input.dtype) && !IsComplex(operand.dtype);
  const FftStep forward = {real ? FftKind::kRfft : FftKind::kFft, {}, {n}};
  ABSL_ASSIGN_OR_RETURN(const View first, Lower(forward, input, builder));
  ABSL_ASSIGN_OR_RETURN(const View second, Lower(forward, operand, builder));
  ABSL_ASSIGN_OR_RETURN(const View product, LowerMultiply(first, second, builder));
  return Lower(FftStep{real ? FftKind::kIrfft : FftKind::kIfft, {}, {n}}, product, builder);
}

// The part of the full convolution that a mode keeps.
struct Part {
  std::int64_t start;
  std::int64_t length;
};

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
  ABSL_ASSIGN_OR_RETURN(const View wrapped, Circular(input, in_blocks(kernel), block, builder));
  const int last = wrapped.rank() - 1;
  const View kept = wrapped.Sliced(last, overlap, block - overlap);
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

}  // namespace

absl::StatusOr<View> LowerConvolve(const ConvolveStep& step, const View& signal, const View& kernel,
                                   Builder& builder) {
  ABSL_RETURN_IF_ERROR(Check(signal, kernel));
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
  if (step.correlate) {
    ABSL_ASSIGN_OR_RETURN(operand,
                          Lower(ElementwiseStep{Function::kConj},
                                operand.Sliced(operand.rank() - 1, m - 1, m, -1), builder));
  }

  const std::int64_t shorter = std::min(n, m);
  Part part = {0, n + m - 1};
  if (step.mode == ConvolveMode::kSame) part = {(m - 1) / 2, n};
  if (step.mode == ConvolveMode::kValid) part = {shorter - 1, std::max(n, m) - shorter + 1};
  const std::int64_t block =
      std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(1024, 8 * shorter));
  if (part.length >= 4 * block) return ByBlocks(input, operand, part, block, builder);
  // What wraps around falls before the part that is kept.
  const std::int64_t length =
      FastLength(std::max(n + m - 1 - part.start, part.start + part.length));
  ABSL_ASSIGN_OR_RETURN(const View full, Circular(input, operand, length, builder));
  return full.Sliced(full.rank() - 1, part.start, part.length);
}

}  // namespace spectrad
