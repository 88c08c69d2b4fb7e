// The primitives that compute each element of their target by itself, written once for both back
// ends. Each becomes a functor, `body(i)`, that a back end calls for every i below a count.
// Those with two arguments are in products.h.

#ifndef SPECTRAD_KERNELS_FORMULAS_ELEMENTWISE_H_
#define SPECTRAD_KERNELS_FORMULAS_ELEMENTWISE_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/graph/primitives.h"
#include "kernels/tensor/element.h"

namespace spectrad {

// Returns `visit(T{})` for float or double.
template <typename Visitor>
decltype(auto) VisitPrecision(Dtype dtype, Visitor&& visit) {
  return IsDoublePrecision(dtype) ? visit(double{}) : visit(float{});
}

template <typename Real>
SPECTRAD_HOST_DEVICE Real PowerOf(Complex<Real> z) {
  return z.re * z.re + z.im * z.im;
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Multiply(Complex<Real> a, Complex<Real> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename Real>
SPECTRAD_HOST_DEVICE Complex<Real> Conjugate(Complex<Real> z) {
  return {z.re, -z.im};
}

// Arithmetic on real and complex numbers alike. Of a real and a complex factor, the complex one
// comes first.

template <typename A, typename B>
SPECTRAD_HOST_DEVICE A ProductOf(A a, B b) {
  if constexpr (kIsComplex<B>) {
    return Multiply(a, b);
  } else if constexpr (kIsComplex<A>) {
    return {a.re * b, a.im * b};
  } else {
    return a * b;
  }
}

template <typename T>
SPECTRAD_HOST_DEVICE T SumOf(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.re + b.re, a.im + b.im};
  } else {
    return a + b;
  }
}

template <typename T>
SPECTRAD_HOST_DEVICE bool IsFinite(T x) {
  if constexpr (kIsComplex<T>) {
    return IsFinite(x.re) && IsFinite(x.im);
  } else {
    return std::isfinite(x);
  }
}

// One more element for a sum, a maximum or a minimum. A NaN stays.
template <typename Real>
SPECTRAD_HOST_DEVICE Real FoldIn(Fold::Kind kind, Real folded, Real x) {
  if (kind == Fold::Kind::kSum) return folded + x;
  return (kind == Fold::Kind::kMax ? x > folded : x < folded) || std::isnan(x) ? x : folded;
}

template <typename Real>
struct PointwiseBody {
  const Real* source;
  Real* target;
  Function function;
  bool complex_source, complex_target;

  SPECTRAD_HOST_DEVICE Complex<Real> Of(Complex<Real> z) const {
    switch (function) {
      case Function::kConj:
        return Conjugate(z);
      case Function::kReal:
        return z;
      case Function::kImag:
        return {z.im, 0};
      case Function::kAbs:
        return {std::hypot(z.re, z.im), 0};
      case Function::kAngle:
        return {std::atan2(z.im, z.re), 0};
      case Function::kPower:
        return {PowerOf(z), 0};
      case Function::kDecibels:
        return {10 * std::log10(z.re), 0};
      case Function::kUnit:
        break;
    }
    if (z.re == 0 && z.im == 0) return {0, 0};
    // Scaled first, so that the magnitude neither overflows nor loses digits.
    const Real larger = std::fmax(std::fabs(z.re), std::fabs(z.im));
    z = {z.re / larger, z.im / larger};
    const Real magnitude = std::sqrt(PowerOf(z));
    return {z.re / magnitude, z.im / magnitude};
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const Complex<Real> z = Of(complex_source ? reinterpret_cast<const Complex<Real>*>(source)[i]
                                              : Complex<Real>{source[i], 0});
    if (complex_target) {
      reinterpret_cast<Complex<Real>*>(target)[i] = z;
    } else {
      target[i] = z.re;
    }
  }
};

// A sum of doubles, and the same on a scale where it cannot overflow.
struct WideSum {
  double plain;
  double small;

  SPECTRAD_HOST_DEVICE static WideSum Of(double x) { return {x, x * 0x1p-64}; }
  SPECTRAD_HOST_DEVICE static WideSum Of(WideSum sum) { return sum; }
  SPECTRAD_HOST_DEVICE double Times(double scale) const {
    return std::isfinite(plain) ? plain * scale : small * scale * 0x1p64;
  }
};

// Neighbouring results read neighbouring elements, along whichever axis is folded.
template <typename From, typename To>
struct FoldBody {
  const From* source;
  To* target;
  Fold fold;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t step = fold.partials * fold.inner, size = fold.n * fold.inner,
                        outer = i / step;
    const From* block = source + outer * size;
    std::uint64_t at = i - outer * step;
    if constexpr (!std::is_same_v<From, float> && !std::is_same_v<To, float>) {
      if (fold.kind == Fold::Kind::kSum) {
        WideSum sum = size > 0 ? WideSum::Of(block[at]) : WideSum{};
        for (at += step; at < size; at += step) {
          const WideSum term = WideSum::Of(block[at]);
          sum = {sum.plain + term.plain, sum.small + term.small};
        }
        if constexpr (std::is_same_v<To, WideSum>) {
          target[i] = sum;
        } else {
          target[i] = sum.Times(fold.scale);
        }
        return;
      }
    }
    if constexpr (std::is_floating_point_v<From> && std::is_floating_point_v<To>) {
      double folded = size > 0 ? block[at] : 0;
      if (fold.kind == Fold::Kind::kLast || fold.kind == Fold::Kind::kMeanOfLastTwo) {
        at += size - step;
        const double other = block[fold.kind == Fold::Kind::kLast ? at : at - step];
        if (!std::isnan(folded)) folded = other == block[at] ? other : other / 2 + block[at] / 2.0;
      } else {
        for (at += step; at < size; at += step) {
          folded = FoldIn<double>(fold.kind, folded, block[at]);
        }
      }
      target[i] = static_cast<To>(folded * fold.scale);
    }
  }
};

// Each returns `run(count, body)`. `buffers` holds the address of each of the program's buffers.

template <typename Runner>
decltype(auto) ForEachElement(const Pointwise& pointwise, std::int64_t rows,
                              std::byte* const* buffers, Runner run) {
  return VisitPrecision(pointwise.from, [&]<typename Real>(Real) {
    return run(
        rows * pointwise.elements,
        PointwiseBody<Real>{reinterpret_cast<const Real*>(buffers[pointwise.source]),
                            reinterpret_cast<Real*>(buffers[pointwise.target]), pointwise.function,
                            IsComplex(pointwise.from), IsComplex(pointwise.to)});
  });
}

template <typename Runner>
decltype(auto) ForEachElement(const Fold& fold, std::int64_t rows, std::byte* const* buffers,
                              Runner run) {
  const auto run_typed = [&]<typename From, typename To>(From, To) {
    return run(rows * fold.results,
               FoldBody<From, To>{reinterpret_cast<const From*>(buffers[fold.source]),
                                  reinterpret_cast<To*>(buffers[fold.target]), fold});
  };
  if (IsComplex(fold.from)) {
    return IsComplex(fold.to) ? run_typed(WideSum{}, WideSum{}) : run_typed(WideSum{}, double{});
  }
  if (IsComplex(fold.to)) return run_typed(double{}, WideSum{});
  return VisitPrecision(fold.from, [&](auto from) {
    return VisitPrecision(fold.to, [&](auto to) { return run_typed(from, to); });
  });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_ELEMENTWISE_H_
