// Matmul, Upfirdn and Phasors, as functors like those of elementwise.h.

#ifndef SPECTRAD_KERNELS_FORMULAS_FILTERS_H_
#define SPECTRAD_KERNELS_FORMULAS_FILTERS_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "kernels/formulas/double_double.h"
#include "kernels/formulas/maxima.h"
#include "kernels/formulas/products.h"
#include "kernels/tensor/sizes.h"

namespace spectrad {

// The terms of one slice of one column that lie between its zeros. Both are 0 if it has only zeros.
struct Band {
  // The slice's `terms` less the first of them, so that both numbers are maxima.
  std::int32_t from_end;
  std::int32_t end;
};

// A call looks at a few terms of a column. Neighbouring calls take neighbouring columns.
template <typename B>
struct BandBody {
  static constexpr int kTerms = 16;

  Matmul matmul;
  const B* matrix;
  Band* bands;
  // Of the matrix, and of kTerms in each.
  std::uint64_t slices, runs;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t m = matmul.m, run = i / m, column = i - run * m;
    const std::uint64_t slice = run / runs, row = slice / slices;
    const std::int64_t start = (slice - row * slices) * matmul.terms;
    const B* first = matrix + row * matmul.matrix.elements + column * matmul.column_stride;
    const int begin = (run - slice * runs) * kTerms;
    const int size = std::min(matmul.terms, matmul.n - start);
    int low = size, high = 0;
    SPECTRAD_UNROLL(16)
    for (int j = 0; j < kTerms; ++j) {
      const int term = std::min(begin + j, size - 1);
      const auto z = Convert<Complex<RealOf<B>>>(first[(start + term) * matmul.term_stride]);
      const bool zero = z.re == 0 && z.im == 0;
      low = zero ? low : std::min(low, term);
      high = zero ? high : term + 1;
    }
    if (high == 0) return;
    RaiseTo(bands[slice * m + column].from_end, matmul.terms - low);
    RaiseTo(bands[slice * m + column].end, high);
  }
};

// A call multiplies a few lines by one slice of one column, and so reads that once for them all.
// Neighbouring calls take neighbouring columns, and read the same lines.
template <typename A, typename B>
struct MatmulBody {
  static constexpr int kLines = 4;

  Matmul matmul;
  const A* source;
  const B* matrix;
  const Band* bands;
  A* target;
  // Of the matrix, and of kLines in a row.
  std::uint64_t slices, groups;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t m = matmul.m, width = slices * m;
    const std::uint64_t group = i / width, place = i - group * width;
    const std::uint64_t row = group / groups, slice = place / m, column = place - slice * m;
    const std::int64_t line = (group - row * groups) * kLines;
    const Band band = bands[(matmul.matrix.elements == 0 ? 0 : row * width) + place];
    const int count = band.end == 0 ? 0 : band.end - (matmul.terms - band.from_end);
    const std::int64_t start = slice * matmul.terms + (band.end - count);
    const B* factors = matrix + row * matmul.matrix.elements + column * matmul.column_stride +
                       start * matmul.term_stride;
    // Lines beyond the last repeat it, and are not stored.
    const A* lines[kLines];
    A sums[kLines] = {};
    SPECTRAD_UNROLL(4)
    for (int k = 0; k < kLines; ++k) {
      lines[k] = source + row * matmul.source.elements + start +
                 std::min(line + k, matmul.lines - 1) * matmul.n;
    }
    SPECTRAD_UNROLL(4)
    for (int term = 0; term < count; ++term) {
      const B factor = factors[term * matmul.term_stride];
      SPECTRAD_UNROLL(4)
      for (int k = 0; k < kLines; ++k) sums[k] = WithProduct(sums[k], lines[k][term], factor);
    }
    SPECTRAD_UNROLL(4)
    for (int k = 0; k < kLines; ++k) {
      if (line + k >= matmul.lines) continue;
      const Products<A, B> terms = {lines[k], 1, factors, matmul.term_stride, count};
      target[(row * matmul.lines + line + k) * width + place] =
          IsFinite(sums[k]) ? sums[k] : terms.SumAgain(sums[k]);
    }
  }
};

// The first passes of a Matmul. Rows that share their matrix share its bands.
template <typename Runner>
void FindBands(const Matmul& matmul, std::int64_t rows, std::byte* const* buffers, Runner run) {
  const std::uint64_t slices = CeilDiv(matmul.n, matmul.terms);
  const std::int64_t bands = (matmul.matrix.elements == 0 ? 1 : rows) * slices * matmul.m;
  run(2 * bands, ClearBody{ElementsOf<std::int32_t>(buffers, matmul.bands)});
  VisitFactors(matmul.dtype, matmul.matrix_dtype, [&]<typename A, typename B>(A, B) {
    const std::uint64_t runs = CeilDiv(matmul.terms, BandBody<B>::kTerms);
    run(bands * runs,
        BandBody<B>{matmul, ElementsOf<B>(buffers, matmul.matrix.buffer) + matmul.matrix_offset,
                    ElementsOf<Band>(buffers, matmul.bands), slices, runs});
  });
}

template <typename Runner>
void MultiplyBands(const Matmul& matmul, std::int64_t rows, std::byte* const* buffers, Runner run) {
  VisitFactors(matmul.dtype, matmul.matrix_dtype, [&]<typename A, typename B>(A, B) {
    const std::uint64_t slices = CeilDiv(matmul.n, matmul.terms);
    const std::uint64_t groups = CeilDiv(matmul.lines, MatmulBody<A, B>::kLines);
    run(rows * groups * slices * matmul.m,
        MatmulBody<A, B>{matmul, ElementsOf<A>(buffers, matmul.source.buffer),
                         ElementsOf<B>(buffers, matmul.matrix.buffer) + matmul.matrix_offset,
                         ElementsOf<Band>(buffers, matmul.bands),
                         ElementsOf<A>(buffers, matmul.target), slices, groups});
  });
}

template <typename Runner>
void ForEachElement(const Matmul& matmul, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  FindBands(matmul, rows, buffers, run);
  MultiplyBands(matmul, rows, buffers, run);
}

// A call makes one output from the taps of its phase. Neighbouring outputs read overlapping samples
// and taps that lie within `up` of each other, so nearly all reads hit the nearest cache.
template <typename A, typename B>
struct UpfirdnBody {
  // A run of this many terms is added in the arithmetic's precision, and the runs in double.
  static constexpr int kRun = 256;
  using Wide = std::conditional_t<kIsComplex<A>, Complex<double>, double>;

  Upfirdn filter;
  const A* source;
  const B* taps;
  A* target;

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t length = filter.length, up = filter.up, line = i / length;
    // The time in the upsampled signal, and the first and the last sample that reach it.
    const std::uint64_t time = (i - line * length) * filter.down;
    const std::uint64_t m = filter.m;
    const std::int64_t first = time < m ? 0 : (time - m) / up + 1;
    const std::int64_t last = std::min<std::int64_t>(time / up, filter.n - 1);
    if (last < first) {
      target[i] = {};
      return;
    }
    const Products<A, B> terms = {
        source + line * filter.n + first, 1,
        taps + line / filter.lines * filter.taps.elements + (time - first * up), -filter.up,
        static_cast<int>(last - first + 1)};
    Wide total = {};
    for (int j = 0; j < terms.count;) {
      const int end = std::min(terms.count, j + int{kRun});
      // Four sums side by side, so that none waits for the one before.
      A sums[4] = {};
      for (; j + 4 <= end; j += 4) {
        SPECTRAD_UNROLL(4)
        for (int k = 0; k < 4; ++k) {
          sums[k] = WithProduct(sums[k], terms.a[j + k], terms.b[(j + k) * terms.b_step]);
        }
      }
      for (; j < end; ++j) sums[0] = WithProduct(sums[0], terms.a[j], terms.b[j * terms.b_step]);
      total = SumOf(total, Convert<Wide>(SumOf(SumOf(sums[0], sums[1]), SumOf(sums[2], sums[3]))));
    }
    A sum;
    if constexpr (kIsComplex<A>) {
      sum = {static_cast<RealOf<A>>(total.re), static_cast<RealOf<A>>(total.im)};
    } else {
      sum = static_cast<A>(total);
    }
    target[i] = IsFinite(sum) ? sum : terms.SumAgain(sum);
  }
};

template <typename Runner>
void ForEachElement(const Upfirdn& filter, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  VisitFactors(filter.dtype, filter.taps_dtype, [&]<typename A, typename B>(A, B) {
    run(rows * filter.lines * filter.length,
        UpfirdnBody<A, B>{filter, ElementsOf<A>(buffers, filter.source),
                          ElementsOf<B>(buffers, filter.taps.buffer),
                          ElementsOf<A>(buffers, filter.target)});
  });
}

template <typename Real>
struct PhasorBody {
  const double* tunings;
  const double* sample_rates;
  Complex<Real>* target;
  std::uint64_t lines, n;

  SPECTRAD_HOST_DEVICE static double Fraction(double x) { return x - std::rint(x); }

  // `rate` times `samples` less its whole turns, which go before anything is rounded.
  SPECTRAD_HOST_DEVICE static double Turns(DoubleDouble rate, double samples) {
    const DoubleDouble most = ExactProduct(rate.high, samples);
    return Fraction(most.high) + Fraction(most.low) + Fraction(rate.low * samples);
  }

  SPECTRAD_HOST_DEVICE void operator()(std::uint64_t i) const {
    const std::uint64_t line = i / n;
    const double frequency = tunings[2 * line], sample_rate = sample_rates[line / lines];
    const double quotient = frequency / sample_rate;
    const DoubleDouble rate = {quotient, std::fma(-quotient, sample_rate, frequency) / sample_rate};
    const double turns = Fraction(Turns(rate, tunings[2 * line + 1]) +
                                  Turns(rate, static_cast<double>(i - line * n)));
    // Whole quarter turns are exact.
    const double quarters = std::rint(4 * turns);
    const auto angle = static_cast<Real>(2 * std::numbers::pi * (turns - quarters / 4));
    Complex<Real> z = {std::cos(angle), std::sin(angle)};
    if (std::fabs(quarters) == 1) z = {-z.im, z.re};
    target[i] = quarters == 0 || quarters == 1 ? z : Complex<Real>{-z.re, -z.im};
  }
};

template <typename Runner>
void ForEachElement(const Phasors& phasors, std::int64_t rows, std::byte* const* buffers,
                    Runner run) {
  const std::uint64_t lines = phasors.lines, n = phasors.n;
  VisitPrecision(phasors.dtype, [&]<typename Real>(Real) {
    run(rows * lines * n,
        PhasorBody<Real>{ElementsOf<double>(buffers, phasors.tunings),
                         ElementsOf<double>(buffers, phasors.sample_rate),
                         ElementsOf<Complex<Real>>(buffers, phasors.target), lines, n});
  });
}

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_FILTERS_H_
