// Convolution. A short kernel is summed directly, so that a sample's rounding error stays within
// the kernel's reach. A longer one is a product of spectra, as in convolve_spectra.h.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/steps/convolve_spectra.h"
#include "kernels/steps/lowering.h"

namespace spectrad {
namespace {

constexpr std::int64_t kMostDirectTaps = 64;

absl::StatusOr<View> Directly(const View& signal, const View& kernel, ConvolutionPart part,
                              Builder& builder) {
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
  ConvolutionPart part = {0, n + m - 1};
  if (step.mode() == v1::ConvolveOptions::MODE_SAME) part = {(m - 1) / 2, n};
  if (step.mode() == v1::ConvolveOptions::MODE_VALID)
    part = {shorter - 1, std::max(n, m) - shorter + 1};
  if (shorter <= kMostDirectTaps) return Directly(input, operand, part, builder);
  return ConvolveSpectra(input, operand, part, builder);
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
