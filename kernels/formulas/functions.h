// What the operations of a Map compute, for host and device code.
//
// A chain works on Complex<N>, where N is its arithmetic: float, double or std::int64_t. A real
// number has the imaginary part 0, and a flag beside it says that it is real.
//
//   Complex<float> z = LoadNumber<float>(dtype, source, i);
//   z = Apply(operation, z, argument, complex_argument);                  // Any function, or
//   z = Apply<Function::kPower>(operation, z, {}, false);                 // one that is known.
//   StoreNumber(map.to, target, i, z);
//
// Any kernel that uses these gives the bits of the Map, so long as its compiler does not fuse a
// product with a sum.

#ifndef SPECTRAD_KERNELS_FORMULAS_FUNCTIONS_H_
#define SPECTRAD_KERNELS_FORMULAS_FUNCTIONS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/formulas/arithmetic.h"
#include "kernels/formulas/complex_functions.h"
#include "kernels/formulas/numbers.h"
#include "kernels/graph/operation.h"

namespace spectrad {

template <typename N>
struct Division {
  N quotient;
  // It has the sign of the divisor.
  N remainder;
};

template <typename N>
SPECTRAD_HOST_DEVICE Division<N> DivideDownward(N a, N b) {
  if constexpr (std::is_integral_v<N>) {
    if (b == 0) return {0, 0};
    // The quotient of the lowest integer and -1 wraps around.
    if (b == -1) return {static_cast<N>(0 - static_cast<std::uint64_t>(a)), 0};
    const N rest = a % b;
    const bool over = rest != 0 && (rest < 0) != (b < 0);
    return {a / b - over, over ? rest + b : rest};
  } else {
    const N rest = std::fmod(a, b);
    if (b == 0) return {a / b, rest};
    const bool over = rest != 0 && (rest < 0) != (b < 0);
    const N quotient = std::rint((a - rest) / b) - over;
    return {quotient == 0 ? std::copysign(N{0}, a / b) : quotient, rest == 0
                                                                       ? std::copysign(N{0}, b)
                                                                   : over ? rest + b
                                                                          : rest};
  }
}

template <Function kFunction, typename N>
SPECTRAD_HOST_DEVICE bool Compare(Complex<N> a, Complex<N> b) {
  using enum Function;
  if constexpr (kFunction == kEqual) return a.re == b.re && a.im == b.im;
  if constexpr (kFunction == kNotEqual) return a.re != b.re || a.im != b.im;
  if constexpr (kFunction == kLess) return a.re < b.re;
  if constexpr (kFunction == kLessEqual) return a.re <= b.re;
  if constexpr (kFunction == kGreater) return a.re > b.re;
  if constexpr (kFunction == kGreaterEqual) return a.re >= b.re;
  if constexpr (kFunction == kAnd) return a.re != 0 && b.re != 0;
  if constexpr (kFunction == kOr) return a.re != 0 || b.re != 0;
}

// clang-format off

// Only the functions that keep integers whole are ever given them.
template <Function kFunction>
SPECTRAD_HOST_DEVICE std::int64_t OfIntegers(std::int64_t a, std::int64_t b) {
  using enum Function;
  const std::uint64_t x = a, y = b;
  if constexpr (kFunction == kAdd) return x + y;
  else if constexpr (kFunction == kSubtract) return x - y;
  else if constexpr (kFunction == kMultiply) return x * y;
  else if constexpr (kFunction == kMaximum) return a > b ? a : b;
  else if constexpr (kFunction == kMinimum) return a < b ? a : b;
  else if constexpr (kFunction == kFloorDivide) return DivideDownward(a, b).quotient;
  else if constexpr (kFunction == kRemainder) return DivideDownward(a, b).remainder;
  else return a;
}

template <Function kFunction, typename Real>
SPECTRAD_HOST_DEVICE Real OfReals(Real a, [[maybe_unused]] Real b) {
  using enum Function;
  if constexpr (kFunction == kImag) return 0;
  else if constexpr (kFunction == kAbs) return std::fabs(a);
  else if constexpr (kFunction == kAngle) return std::atan2(Real{0}, a);
  else if constexpr (kFunction == kPower) return a * a;
  else if constexpr (kFunction == kDecibels) return 10 * std::log10(a);
  else if constexpr (kFunction == kUnit) return a == 0 ? 0 : a / std::fabs(a);
  else if constexpr (kFunction == kNegate) return -a;
  else if constexpr (kFunction == kSqrt) return std::sqrt(a);
  else if constexpr (kFunction == kExp) return std::exp(a);
  else if constexpr (kFunction == kLog) return std::log(a);
  else if constexpr (kFunction == kLog10) return std::log10(a);
  else if constexpr (kFunction == kSin) return std::sin(a);
  else if constexpr (kFunction == kCos) return std::cos(a);
  else if constexpr (kFunction == kFloor) return std::floor(a);
  else if constexpr (kFunction == kAdd) return a + b;
  else if constexpr (kFunction == kSubtract) return a - b;
  else if constexpr (kFunction == kMultiply) return a * b;
  else if constexpr (kFunction == kDivide) return a / b;
  else if constexpr (kFunction == kRaise) return b == 2 ? a * a : std::pow(a, b);
  else if constexpr (kFunction == kMaximum) return FoldIn(FoldKind::kMax, a, b);
  else if constexpr (kFunction == kMinimum) return FoldIn(FoldKind::kMin, a, b);
  else if constexpr (kFunction == kFloorDivide) return DivideDownward(a, b).quotient;
  else if constexpr (kFunction == kRemainder) return DivideDownward(a, b).remainder;
  else return a;
}

// At least one is complex. A real factor or divisor acts on each part alone, so that an infinity in
// one part does not make the other NaN.
template <Function kFunction, typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> OfComplex(Complex<Real> a, [[maybe_unused]] bool a_complex,
                                             [[maybe_unused]] Complex<Real> b,
                                             [[maybe_unused]] bool b_complex) {
  using enum Function;
  if constexpr (kFunction == kConj) return Conjugate(a);
  else if constexpr (kFunction == kImag) return {a.im, 0};
  else if constexpr (kFunction == kAbs) return {std::hypot(a.re, a.im), 0};
  else if constexpr (kFunction == kAngle) return {std::atan2(a.im, a.re), 0};
  else if constexpr (kFunction == kPower) return {PowerOf(a), 0};
  else if constexpr (kFunction == kUnit) return UnitOf(a);
  else if constexpr (kFunction == kNegate) return {-a.re, -a.im};
  else if constexpr (kFunction == kSqrt) return RootOf(a);
  else if constexpr (kFunction == kExp) return ExpOf(a);
  else if constexpr (kFunction == kLog) return LogOf(a);
  else if constexpr (kFunction == kLog10) return Log10Of(a);
  else if constexpr (kFunction == kSin) return SinOf(a);
  else if constexpr (kFunction == kCos) return CosOf(a);
  else if constexpr (kFunction == kAdd) return SumOf(a, b);
  else if constexpr (kFunction == kSubtract) return {a.re - b.re, a.im - b.im};
  else if constexpr (kFunction == kRaise) return Raise(a, b);
  else if constexpr (kFunction == kMultiply) {
    if (a_complex && b_complex) return MultiplyInRange(a, b);
    return a_complex ? ProductOf(a, b.re) : ProductOf(b, a.re);
  } else if constexpr (kFunction == kDivide) {
    return b_complex ? Divide(a, b) : Complex<Real>{a.re / b.re, a.im / b.re};
  } else {
    return {a.re, 0};
  }
}

// clang-format on

// f(a, b), or f(a) for a function of one number, which must get false for `b_complex`.
template <Function kFunction, typename N>
SPECTRAD_HOST_DEVICE Complex<N> Evaluate(Complex<N> a, [[maybe_unused]] bool a_complex,
                                         Complex<N> b, [[maybe_unused]] bool b_complex) {
  if constexpr (GivesTruth(kFunction)) {
    return {Compare<kFunction>(a, b) ? N{1} : N{0}, 0};
  } else if constexpr (std::is_integral_v<N>) {
    return {OfIntegers<kFunction>(a.re, b.re), 0};
  } else if constexpr (kFunction == Function::kMakeComplex) {
    return {a.re, b.re};
  } else {
    if (a_complex || b_complex) return OfComplex<kFunction>(a, a_complex, b, b_complex);
    return {OfReals<kFunction>(a.re, b.re), 0};
  }
}

// Calls `visit(std::integral_constant<Function, function>{})`. Does nothing for kWhere, which only
// chooses between its numbers, and is left to the caller.
template <int kFirst = 0, int kEnd = static_cast<int>(Function::kWhere), typename Visitor>
SPECTRAD_HOST_DEVICE void VisitFunction(Function function, const Visitor& visit) {
  if constexpr (kEnd - kFirst == 1) {
    constexpr auto kFunction = static_cast<Function>(kFirst);
    if (function == kFunction) visit(std::integral_constant<Function, kFunction>{});
  } else {
    constexpr int kMiddle = (kFirst + kEnd) / 2;
    if (static_cast<int>(function) < kMiddle)
      return VisitFunction<kFirst, kMiddle>(function, visit);
    VisitFunction<kMiddle, kEnd>(function, visit);
  }
}

// The chain's value after `operation`, whose function is kFunction.
template <Function kFunction, typename N>
SPECTRAD_HOST_DEVICE Complex<N> Apply(Operation operation, Complex<N> value,
                                      [[maybe_unused]] Complex<N> argument,
                                      [[maybe_unused]] bool complex_argument) {
  if constexpr (ArgumentsOf(kFunction) == 0) {
    return Evaluate<kFunction, N>(value, operation.complex, {}, false);
  } else {
    const bool swap = operation.swap;
    return Evaluate<kFunction, N>(
        swap ? argument : value, swap ? complex_argument : operation.complex,
        swap ? value : argument, swap ? operation.complex : complex_argument);
  }
}

// The same for any function but kWhere. It is long, so device code should not inline it.
template <typename N>
SPECTRAD_HOST_DEVICE Complex<N> Apply(Operation operation, Complex<N> value, Complex<N> argument,
                                      bool complex_argument) {
  VisitFunction(operation.function, [&](auto function) {
    value = Apply<decltype(function)::value>(operation, value, argument, complex_argument);
  });
  return value;
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_FUNCTIONS_H_
