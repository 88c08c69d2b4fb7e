// Convolve, written once for both back ends, as a functor like those of elementwise.h. It also has
// `Line(i, most)`, which does many elements in loops that a CPU can vectorise, with the same bits.

#ifndef SPECTRAD_KERNELS_FORMULAS_PRODUCTS_H_
#define SPECTRAD_KERNELS_FORMULAS_PRODUCTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/formulas/elementwise.h"
#include "kernels/formulas/exponents.h"

namespace spectrad {

template <typename T>
bool AllFinite(const T* elements, std::int64_t count) {
  const auto* parts = reinterpret_cast<const RealOf<T>*>(elements);
  int others = 0;
  for (std::int64_t i = 0; i < count * (kIsComplex<T> ? 2 : 1); ++i) others |= !IsFinite(parts[i]);
  return others == 0;
}

// A sum of `count` products, along two sequences.
template <typename A, typename B>
struct Products {
  const A* a;
  std::int64_t a_step;
  const B* b;
  std::int64_t b_step;
  int count;

  // Complex products are added up as four real ones, as Line() below does it.
  SPECTRAD_HOST_DEVICE A Sum() const {
    const auto times = [&](auto part_of_b) {
      A sum = ProductOf(*a, part_of_b(*b));
      for (int i = 1; i < count; ++i)
        sum = SumOf(sum, ProductOf(a[i * a_step], part_of_b(b[i * b_step])));
      return sum;
    };
    A sum;
    if constexpr (kIsComplex<B>) {
      const A by_re = times([](B z) { return z.re; }), by_im = times([](B z) { return z.im; });
      sum = {by_re.re - by_im.im, by_re.im + by_im.re};
    } else {
      sum = times([](B x) { return x; });
    }
    return IsFinite(sum) ? sum : SumAgain(sum);
  }

  // A term may overflow where the sum does not, so one that is not finite is tried again on smaller
  // numbers.
  SPECTRAD_HOST_DEVICE A SumAgain(A sum) const {
    using Real = RealOf<A>;
    constexpr int kShift = kMaxExponent<Real> / 2 + 6;
    const Gain<Real> down(-kShift), up(2 * kShift);
    A small = {};
    for (int i = 0; i < count; ++i) {
      small = SumOf(small, ProductOf(down(a[i * a_step]), down(b[i * b_step])));
    }
    return IsFinite(small) ? up(small) : sum;
  }
};

// Walks the two arguments of a Pairing together, over all rows.
template <typename A, typename B>
struct Pairs {
  struct Pair {
    const A* a;
    const B* b;
  };

  Pairs(const Pairing& pairing, std::int64_t rows, std::byte* const* buffers)
      : first(reinterpret_cast<const A*>(buffers[pairing.first.buffer]) + pairing.first.offset),
        second(reinterpret_cast<const B*>(buffers[pairing.second.buffer]) + pairing.second.offset) {
    std::vector<PairAxis> merged;
    AppendAxis({rows, pairing.first.elements, pairing.second.elements}, merged);
    for (const PairAxis& axis : pairing.axes) AppendAxis(axis, merged);
    if (merged.empty()) merged.emplace_back();
    for (const PairAxis& axis : merged) {
      axes[rank++] = axis;
      count *= axis.length;
    }
  }

  SPECTRAD_HOST_DEVICE Pair At(std::uint64_t i) const {
    Pair pair = {first, second};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const std::uint64_t outer = axis > 0 ? i / axes[axis].length : 0;
      const std::int64_t place = i - outer * axes[axis].length;
      pair.a += place * axes[axis].first_stride;
      pair.b += place * axes[axis].second_stride;
      i = outer;
    }
    return pair;
  }

  const A* first;
  const B* second;
  std::int64_t count = 1;
  // A tensor's axes, one for blocks, and one for the rows.
  int rank = 0;
  PairAxis axes[34];
};

// Each sum has only the terms that lie within both sequences, in the order of the second.
template <typename A, typename B>
struct ConvolveBody {
  Pairs<A, B> pairs;
  A* target;
  Convolve::Sequence first, second;
  std::int64_t start;
  std::uint64_t length;

  SPECTRAD_HOST_DEVICE Products<A, B> TermsOf(std::uint64_t i) const {
    const std::uint64_t line = i / length;
    const std::int64_t p = start + (i - line * length);
    const auto pair = pairs.At(line);
    const std::int64_t low = std::max<std::int64_t>(0, p - first.length + 1);
    const std::int64_t high = std::min(p, second.length - 1);
    return {pair.a + (p - low) * first.stride, -first.stride, pair.b + low * second.stride,
            second.stride, static_cast<int>(high - low + 1)};
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const { target[i] = TermsOf(i).Sum(); }

  // Up to `most` elements from the i-th. Returns how many. Where the shorter sequence lies wholly
  // within the longer, neighbouring sums differ only in where they start on the longer.
  std::int64_t Line(std::int64_t i, std::int64_t most) const {
    const std::int64_t place = i % length;
    const std::int64_t count = std::min({most, static_cast<std::int64_t>(length) - place,
                                         std::max(first.length, second.length) - (start + place)});
    const Products<A, B> terms = TermsOf(i);
    if (count < kAtOnce || terms.count < std::min(first.length, second.length)) {
      target[i] = terms.Sum();
      return 1;
    }
    const bool first_slides = first.length >= second.length;
    const std::int64_t done = count / kAtOnce * kAtOnce;
    for (std::int64_t j = 0; j < done; j += kAtOnce) {
      if (first_slides) {
        AddUp(terms.a + j, terms.a_step, terms.b, terms.b_step, terms.count, target + i + j);
      } else {
        AddUp(terms.b + j, terms.b_step, terms.a, terms.a_step, terms.count, target + i + j);
      }
    }
    if (!AllFinite(target + i, done)) {
      for (std::int64_t j = 0; j < done; ++j) (*this)(i + j);
    }
    return done;
  }

 private:
  using Real = RealOf<A>;
  // The sums that fit a CPU's vector registers.
  static constexpr int kAtOnce = 128 / sizeof(A);

  // Writes kAtOnce sums, each of which starts one element further along `sliding`.
  template <typename Sliding, typename Staying>
  static void AddUp(const Sliding* sliding, std::int64_t sliding_step, const Staying* staying,
                    std::int64_t staying_step, int terms, A* to) {
    constexpr int kReals = kAtOnce * (kIsComplex<Sliding> ? 2 : 1);
    // Of the sliding parts times each part of the staying elements. Adding to -0 changes no bit.
    Real by_re[kReals], by_im[kReals];
    std::fill_n(by_re, kReals, -Real{0});
    std::fill_n(by_im, kReals, -Real{0});
    for (int term = 0; term < terms; ++term) {
      const auto* parts = reinterpret_cast<const Real*>(sliding + term * sliding_step);
      const auto factor = Convert<Complex<Real>>(staying[term * staying_step]);
      for (int j = 0; j < kReals; ++j) {
        by_re[j] += parts[j] * factor.re;
        if constexpr (kIsComplex<Staying>) by_im[j] += parts[j] * factor.im;
      }
    }
    for (int j = 0; j < kAtOnce; ++j) {
      if constexpr (kIsComplex<Sliding> && kIsComplex<Staying>) {
        to[j] = {by_re[2 * j] - by_im[2 * j + 1], by_re[2 * j + 1] + by_im[2 * j]};
      } else if constexpr (kIsComplex<Sliding>) {
        to[j] = {by_re[2 * j], by_re[2 * j + 1]};
      } else if constexpr (kIsComplex<Staying>) {
        to[j] = {by_re[j], by_im[j]};
      } else {
        to[j] = by_re[j];
      }
    }
  }
};

// Calls `visit(A{}, B{})` for two float types of one precision. If only one is complex, it is the
// first.
template <typename Visitor>
void VisitFactors(Dtype first, Dtype second, Visitor visit) {
  VisitPrecision(first, [&]<typename Real>(Real x) {
    const Complex<Real> z = {};
    if (IsComplex(second)) return visit(z, z);
    return IsComplex(first) ? visit(z, x) : visit(x, x);
  });
}

template <typename Runner>
void ForEachElement(const Convolve& convolve, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  VisitFactors(convolve.pairs.first.dtype, convolve.pairs.second.dtype,
               [&]<typename A, typename B>(A, B) {
                 const Pairs<A, B> pairs(convolve.pairs, rows, buffers);
                 run(pairs.count * convolve.length,
                     ConvolveBody<A, B>{pairs, reinterpret_cast<A*>(buffers[convolve.target]),
                                        convolve.first, convolve.second, convolve.start,
                                        static_cast<std::uint64_t>(convolve.length)});
               });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_PRODUCTS_H_
