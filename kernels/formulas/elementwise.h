// The primitives that compute each element of their target by itself, written once for both back
// ends. Each becomes a functor, `body(i)`, that a back end calls for every i below a count. This
// file has Fold, and what the others share.

#ifndef SPECTRAD_KERNELS_FORMULAS_ELEMENTWISE_H_
#define SPECTRAD_KERNELS_FORMULAS_ELEMENTWISE_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/formulas/arithmetic.h"
#include "kernels/graph/primitives.h"
#include "kernels/tensor/element.h"

// Unrolls the next loop on a GPU, so that its loads are in flight together.
#ifdef __CUDA_ARCH__
#define SPECTRAD_PRAGMA(text) _Pragma(#text)
#define SPECTRAD_UNROLL(times) SPECTRAD_PRAGMA(unroll times)
#else
#define SPECTRAD_UNROLL(times)
#endif

namespace spectrad {

// The elements of one of a program's buffers.
template <typename T>
T* ElementsOf(std::byte* const* buffers, int buffer) {
  return reinterpret_cast<T*>(buffers[buffer]);
}

// Returns `visit(T{})` for float or double.
template <typename Visitor>
decltype(auto) VisitPrecision(Dtype dtype, Visitor&& visit) {
  return IsDoublePrecision(dtype) ? visit(double{}) : visit(float{});
}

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
    const int terms = (size - at + step - 1) / step;
    if constexpr (!std::is_same_v<From, float> && !std::is_same_v<To, float>) {
      if (fold.kind == FoldKind::kSum) {
        WideSum sum = size > 0 ? WideSum::Of(block[at]) : WideSum{};
        SPECTRAD_UNROLL(8)
        for (int j = 1; j < terms; ++j) {
          const WideSum term = WideSum::Of(block[at + j * step]);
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
      if (fold.kind == FoldKind::kLast || fold.kind == FoldKind::kMeanOfLastTwo) {
        at += size - step;
        const double other = block[fold.kind == FoldKind::kLast ? at : at - step];
        if (!std::isnan(folded)) folded = other == block[at] ? other : other / 2 + block[at] / 2.0;
      } else {
        SPECTRAD_UNROLL(8)
        for (int j = 1; j < terms; ++j) {
          folded = FoldIn<double>(fold.kind, folded, block[at + j * step]);
        }
      }
      target[i] = static_cast<To>(folded * fold.scale);
    }
  }
};

// Each primitive's ForEachElement() calls `run(count, body)` for each of its passes, in order.
// `buffers` holds the address of each of the program's buffers.
template <typename Runner>
void ForEachElement(const Fold& fold, std::int64_t rows, std::byte* const* buffers, Runner run) {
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
