// The choices that steps hand down to primitives. They mean what they do in spectral.proto.

#ifndef SPECTRAD_KERNELS_GRAPH_OPTIONS_H_
#define SPECTRAD_KERNELS_GRAPH_OPTIONS_H_

namespace spectrad {

// clang-format off
enum class Function {
  // Of one number, in the order of Elementwise.
  kConj, kReal, kImag, kAbs, kAngle, kPower, kDecibels, kUnit, kNegate, kSqrt, kExp, kLog, kLog10,
  kSin, kCos, kFloor,
  // Of two, in the order of BinaryOptions.Function.
  kAdd, kSubtract, kMultiply, kDivide, kRaise, kMaximum, kMinimum, kFloorDivide, kRemainder, kEqual,
  kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kAnd, kOr,
  // The value as the real part, and the argument as the imaginary part.
  kMakeComplex,
  // Takes two arguments: the value where the first is true, and the second elsewhere.
  kWhere,
};
// clang-format on

// How many arguments a function takes besides the value.
constexpr int ArgumentsOf(Function function) {
  return function == Function::kWhere ? 2 : function >= Function::kAdd ? 1 : 0;
}

// Whether its result is 0 or 1.
constexpr bool GivesTruth(Function function) {
  return function >= Function::kEqual && function <= Function::kOr;
}

// Whether it takes only a few instructions.
constexpr bool IsQuick(Function function) {
  using enum Function;
  return function <= kImag || function == kPower || function == kNegate || function == kFloor ||
         (function >= kAdd && function <= kMultiply) || function == kMaximum ||
         function == kMinimum || function >= kEqual;
}

// Whether its result is complex, given whether the value or the last argument is.
constexpr bool GivesComplex(Function function, bool from_complex) {
  if (function == Function::kMakeComplex) return true;
  if (function >= Function::kReal && function <= Function::kDecibels) return false;
  return from_complex && !GivesTruth(function);
}

enum class Reduction { kMean, kMedian, kMax, kMin, kSum };
// The last two take one partial of elements in falling order, and give NaN if the first is NaN.
enum class FoldKind { kSum, kMax, kMin, kLast, kMeanOfLastTwo };
enum class WindowShape { kHann, kHamming, kBlackman, kBlackmanHarris, kFlatTop, kBoxcar };
enum class Detrend { kConstant, kLinear, kNone };
enum class Scaling { kDensity, kSpectrum, kNone };

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_OPTIONS_H_
