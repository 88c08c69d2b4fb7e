// The primitives that compute each element of their target by itself, written once for both back
// ends. Each becomes a functor, `body(i)`, that a back end calls for every i below a count.

#ifndef SPECTRAD_KERNELS_PROGRAM_ELEMENTWISE_H_
#define SPECTRAD_KERNELS_PROGRAM_ELEMENTWISE_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/program/primitives.h"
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
        return {z.re, -z.im};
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

template <typename A, typename B, typename To>
struct CombineBody {
  const A* first;
  const B* second;
  To* target;
  // A tensor's axes, one for blocks, and one for the rows.
  int rank;
  CombineAxis axes[34];

  SPECTRAD_HOST_DEVICE static To Of(A a, B b) {
    if constexpr (kIsComplex<B>) {
      return Multiply(a, b);
    } else if constexpr (kIsComplex<A>) {
      return {a.re * b, a.im * b};
    } else if constexpr (kIsComplex<To>) {
      return {a, b};
    } else {
      return a * b;
    }
  }

  // Up to `most` elements from the i-th, but not beyond the end of the last axis. Returns how many.
  SPECTRAD_HOST_DEVICE std::uint64_t Line(std::uint64_t i, std::uint64_t most) const {
    const A* a = first;
    const B* b = second;
    std::uint64_t rest = i;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const std::uint64_t outer = axis > 0 ? rest / axes[axis].length : 0;
      const std::int64_t place = rest - outer * axes[axis].length;
      if (axis == rank - 1 && most > 1)
        most = std::min<std::uint64_t>(most, axes[axis].length - place);
      a += place * axes[axis].first_stride;
      b += place * axes[axis].second_stride;
      rest = outer;
    }
    const CombineAxis last = axes[rank - 1];
    for (std::int64_t j = 0; j < static_cast<std::int64_t>(most); ++j) {
      target[i + j] = Of(a[j * last.first_stride], b[j * last.second_stride]);
    }
    return most;
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const { Line(i, 1); }
};

// Neighbouring results read neighbouring elements, along whichever axis is folded.
template <typename From, typename To>
struct FoldBody {
  const From* source;
  To* target;
  Fold fold;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t step = fold.lanes * fold.inner, size = fold.n * fold.inner,
                        outer = i / step;
    const From* block = source + outer * size;
    std::uint64_t at = i - outer * step;
    double folded = size > 0 ? block[at] : 0;
    if (fold.kind == Fold::Kind::kLast || fold.kind == Fold::Kind::kMeanOfLastTwo) {
      at += size - step;
      const double other = block[fold.kind == Fold::Kind::kLast ? at : at - step];
      if (!std::isnan(folded)) folded = other == block[at] ? other : other / 2 + block[at] / 2.0;
    } else {
      for (at += step; at < size; at += step) folded = FoldIn<double>(fold.kind, folded, block[at]);
    }
    target[i] = static_cast<To>(folded * fold.scale);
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
decltype(auto) ForEachElement(const Combine& combine, std::int64_t rows, std::byte* const* buffers,
                              Runner run) {
  std::vector<CombineAxis> axes;
  AppendAxis({rows, combine.first.elements, combine.second.elements}, axes);
  for (const CombineAxis& axis : combine.axes) AppendAxis(axis, axes);
  if (axes.empty()) axes.emplace_back();
  const auto run_typed = [&]<typename A, typename B, typename To>(A, B, To) {
    CombineBody<A, B, To> body = {
        reinterpret_cast<const A*>(buffers[combine.first.buffer]) + combine.first.offset,
        reinterpret_cast<const B*>(buffers[combine.second.buffer]) + combine.second.offset,
        reinterpret_cast<To*>(buffers[combine.target]),
        static_cast<int>(axes.size()),
        {}};
    std::copy(axes.begin(), axes.end(), body.axes);
    std::int64_t count = 1;
    for (const CombineAxis& axis : axes) count *= axis.length;
    return run(count, body);
  };
  return VisitPrecision(combine.first.dtype, [&]<typename Real>(Real x) {
    const Complex<Real> z = {};
    if (IsComplex(combine.second.dtype)) return run_typed(z, z, z);
    if (IsComplex(combine.first.dtype)) return run_typed(z, x, z);
    return combine.joins ? run_typed(x, x, z) : run_typed(x, x, x);
  });
}

template <typename Runner>
decltype(auto) ForEachElement(const Fold& fold, std::int64_t rows, std::byte* const* buffers,
                              Runner run) {
  return VisitPrecision(fold.from, [&]<typename From>(From) {
    return VisitPrecision(fold.to, [&]<typename To>(To) {
      return run(rows * fold.results,
                 FoldBody<From, To>{reinterpret_cast<const From*>(buffers[fold.source]),
                                    reinterpret_cast<To*>(buffers[fold.target]), fold});
    });
  });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_PROGRAM_ELEMENTWISE_H_
