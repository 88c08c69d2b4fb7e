// The meaning of the `fft` step.

#ifndef SPECTRAD_KERNELS_PROGRAM_FFT_STEP_H_
#define SPECTRAD_KERNELS_PROGRAM_FFT_STEP_H_

#include "absl/status/statusor.h"
#include "kernels/program/axes.h"
#include "kernels/program/builder.h"
#include "kernels/program/steps.h"

namespace spectrad {

// An FftStep that is valid for its input, with its defaults filled in.
struct ResolvedFft {
  FftKind kind;
  FftNorm norm;
  Axes axes;
  Shape lengths;

  TensorType ResultOf(const TensorType& input) const;
};

// An error's message starts with the name of a field of FftOptions.
absl::StatusOr<ResolvedFft> Resolve(const FftStep& step, const TensorType& input);

View Lower(const ResolvedFft& fft, const View& input, Builder& builder);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_FFT_STEP_H_
