#ifndef SPECTRAD_KERNELS_FORMULAS_ROOTS_H_
#define SPECTRAD_KERNELS_FORMULAS_ROOTS_H_

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "kernels/formulas/elementwise.h"

namespace spectrad {

// The n-th roots of unity, exp(-2 pi i k / n), or their conjugates for an inverse transform. Each
// is a product from two tables of about the square root of n, so that a plan stays small and quick
// to build.
template <typename Real>
class Roots {
 public:
  Roots(std::int64_t n, bool inverse) : fine_bits_(FineBits(n)) {
    const long double step = (inverse ? 2 : -2) * std::numbers::pi_v<long double> / n;
    const auto root = [&](std::int64_t k) {
      return Complex<double>{static_cast<double>(std::cos(k * step)),
                             static_cast<double>(std::sin(k * step))};
    };
    const std::int64_t fine = std::int64_t{1} << fine_bits_;
    for (std::int64_t k = 0; k < fine; ++k) fine_.push_back(root(k));
    for (std::int64_t k = 0; k < n; k += fine) coarse_.push_back(root(k));
  }

  // At least the size of the tables.
  static std::int64_t Bytes(std::int64_t n) { return std::int64_t{48} << FineBits(n); }

  // k must be below n.
  Complex<Real> operator[](std::int64_t k) const {
    const Complex<double> root = Multiply(coarse_[k >> fine_bits_], fine_[k & (fine_.size() - 1)]);
    return {static_cast<Real>(root.re), static_cast<Real>(root.im)};
  }

 private:
  static int FineBits(std::int64_t n) { return std::bit_width<std::uint64_t>(n) / 2; }

  const int fine_bits_;
  std::vector<Complex<double>> fine_;
  std::vector<Complex<double>> coarse_;
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_FORMULAS_ROOTS_H_
