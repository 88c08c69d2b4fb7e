// The meaning of each step: it checks its options against its input, and adds the primitives that
// compute its result. None takes time or memory in proportion to a size.
//
// An error's message goes on from the step's name: ".k is 9, ..." or " takes real input".

#ifndef SPECTRAD_KERNELS_PROGRAM_LOWERING_H_
#define SPECTRAD_KERNELS_PROGRAM_LOWERING_H_

#include <optional>

#include "absl/status/statusor.h"
#include "kernels/program/builder.h"
#include "kernels/program/steps.h"

namespace spectrad {

// The result of a list of steps.
struct Outputs {
  View output;
  std::optional<View> indices = {};
  std::optional<View> positions = {};
};

// `in_range` is as in Transform.
absl::StatusOr<View> Lower(const FftStep& step, const View& input, Builder& builder,
                           bool in_range = false);
absl::StatusOr<View> Lower(const ElementwiseStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const ShiftStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const SliceStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const ReshapeStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const ReduceStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const WelchStep& step, const View& input, Builder& builder);
absl::StatusOr<View> Lower(const SpectrogramStep& step, const View& input, Builder& builder);

absl::StatusOr<Outputs> Lower(const TopKStep& step, const View& input, Builder& builder);
absl::StatusOr<Outputs> Lower(const PeaksStep& step, const View& input, Builder& builder);

// These take the result of their operand's steps.
absl::StatusOr<View> LowerMakeComplex(const View& real, const View& imaginary, Builder& builder);
absl::StatusOr<View> LowerMultiply(const View& input, const View& factor, Builder& builder);
absl::StatusOr<View> LowerConvolve(const ConvolveStep& step, const View& signal, const View& kernel,
                                   Builder& builder);

// Two views broadcast against each other, as in NumPy.
struct Broadcast {
  // The arguments and axes, in one precision. A complex operand of a real input comes first.
  Combine combine;
  bool swapped;
  // Of the result.
  TensorType type;
  Axes order;
  Origins origins;
};
absl::StatusOr<Broadcast> BroadcastTogether(const View& input, const View& operand,
                                            Builder& builder);

// Folds `axis` away, multiplies by `scale`, and gives the result the precision of `precision`. The
// axis is not empty, except for a sum; a mean is a sum here, whose `scale` has the divisor.
absl::StatusOr<View> FoldAxis(const View& input, int axis, Reduction reduction, double scale,
                              Dtype precision, Builder& builder);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_LOWERING_H_
