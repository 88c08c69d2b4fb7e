// Convolution as a product of spectra. The longer side goes through one Transform there and back,
// with the product in between. If it is far longer, that is by overlap-save: in blocks that overlap
// by the shorter side's length, of which only the unwrapped part is kept.

#ifndef SPECTRAD_KERNELS_STEPS_CONVOLVE_SPECTRA_H_
#define SPECTRAD_KERNELS_STEPS_CONVOLVE_SPECTRA_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/graph/builder.h"

namespace spectrad {

// The part of the full convolution that a mode keeps.
struct ConvolutionPart {
  std::int64_t start;
  std::int64_t length;
};

// Convolves along the last axes, which are not empty. The two have one precision.
absl::StatusOr<View> ConvolveSpectra(const View& input, const View& operand, ConvolutionPart part,
                                     Builder& builder);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_STEPS_CONVOLVE_SPECTRA_H_
