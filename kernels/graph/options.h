// The choices that steps hand down to primitives. They mean what they do in spectral.proto.

#ifndef SPECTRAD_KERNELS_GRAPH_OPTIONS_H_
#define SPECTRAD_KERNELS_GRAPH_OPTIONS_H_

namespace spectrad {

enum class Function { kConj, kReal, kImag, kAbs, kAngle, kPower, kDecibels, kUnit };
enum class Reduction { kMean, kMedian, kMax, kMin, kSum };
enum class WindowShape { kHann, kHamming, kBlackman, kBlackmanHarris, kFlatTop, kBoxcar };
enum class Detrend { kConstant, kLinear, kNone };
enum class Scaling { kDensity, kSpectrum, kNone };

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_OPTIONS_H_
