#ifndef SPECTRAD_KERNELS_GRAPH_OPERATION_H_
#define SPECTRAD_KERNELS_GRAPH_OPERATION_H_

#include "kernels/graph/fields.h"
#include "kernels/graph/options.h"

namespace spectrad {

// One link of a chain: it replaces the chain's value by a function of that value, and of as many of
// the chain's next arguments as the function takes.
struct Operation {
  Function function = Function::kConj;
  // Whether the value is complex before the operation.
  bool complex = false;
  // The argument comes first, and the value second.
  bool swap = false;

  SPECTRAD_FIELDS(Operation, function, complex, swap)
};

// Whether the Chain of a transform can hold the operation. `complex_argument` is false if it takes
// none.
constexpr bool FitsChain(const Operation& operation, bool complex_argument) {
  using enum Function;
  const auto is_one_of = [&](auto... functions) {
    return ((operation.function == functions) || ...);
  };
  if (is_one_of(kConj, kReal, kImag, kAbs, kPower, kNegate, kAdd, kSubtract, kMultiply))
    return true;
  if (operation.complex) return is_one_of(kAngle, kUnit);
  return !complex_argument &&
         is_one_of(kDecibels, kSqrt, kExp, kLog, kLog10, kDivide, kMaximum, kMinimum);
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_OPERATION_H_
