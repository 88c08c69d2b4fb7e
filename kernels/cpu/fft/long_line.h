#ifndef SPECTRAD_KERNELS_CPU_FFT_LONG_LINE_H_
#define SPECTRAD_KERNELS_CPU_FFT_LONG_LINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cpu/fft/fft.h"
#include "kernels/cpu/fft/long_fft.h"
#include "kernels/formulas/roots.h"

namespace spectrad::cpu {

// A long transform along one axis, complex or real. A real signal of even length is taken as half
// as many complex numbers, and one of odd length as complex numbers without imaginary parts.
template <typename Real>
class LongLine final : public Fft {
  using Number = Complex<Real>;
  using Domain = PlanKey::Domain;

 public:
  static absl::StatusOr<std::shared_ptr<Fft>> Create(const PlanKey& key) {
    ABSL_ASSIGN_OR_RETURN(auto complex, LongFft<Real>::Create(ComplexLength(key), key.inverse));
    return std::make_shared<LongLine>(key, std::move(complex));
  }

  static Footprint FootprintOf(const PlanKey& key) {
    const bool has_room = key.domain == Domain::kComplex || IsHalved(key);
    return LongFft<Real>::FootprintOf(ComplexLength(key), has_room)
        .Then({.tables = IsHalved(key) ? Roots<Real>::Bytes(key.points()) : 0});
  }

  LongLine(const PlanKey& key, std::unique_ptr<LongFft<Real>> complex)
      : key_(key),
        n_(key.points()),
        roots_(IsHalved(key) ? n_ : 1, key.inverse),
        complex_(std::move(complex)) {}

  void Run(const std::byte* source, double factor, std::byte* target, Scratch& scratch,
           Workers& workers) const override {
    const auto* numbers = reinterpret_cast<const Number*>(source);
    const auto* reals = reinterpret_cast<const Real*>(source);
    const auto scale = static_cast<Real>(factor);
    if (key_.domain == Domain::kRealOutput) {
      const auto bin = [&](std::int64_t k) {
        const Number z = ProductOf(numbers[k], scale);
        return k == 0 || 2 * k == n_ ? Number{z.re, 0} : z;
      };
      return IsHalved(key_) ? ToEvenReals(bin, reinterpret_cast<Number*>(target), scratch, workers)
                            : ToOddReals(bin, reinterpret_cast<Real*>(target), scratch, workers);
    }
    auto* bins = reinterpret_cast<Number*>(target);
    if (key_.domain == Domain::kRealInput && !IsHalved(key_)) {
      return FromOddReals(reals, scale, bins, scratch, workers);
    }
    const auto read = [&](std::int64_t first, int count, Number* to) {
      for (int i = 0; i < count; ++i) to[i] = ProductOf(numbers[first + i], scale);
    };
    complex_->Run(read, bins, WriterOf(bins), scratch, workers);
    if (IsHalved(key_)) JoinHalves(bins, workers);
  }

 private:
  static bool IsHalved(const PlanKey& key) {
    return key.domain != Domain::kComplex && key.points() % 2 == 0;
  }
  static std::int64_t ComplexLength(const PlanKey& key) {
    return IsHalved(key) ? key.points() / 2 : key.points();
  }

  // Separates the spectra of the even and the odd samples, and joins them with a butterfly. That
  // takes bins k and n / 2 - k, and gives both.
  void JoinHalves(Number* bins, Workers& workers) const {
    const std::int64_t half = n_ / 2;
    bins[half] = {bins[0].re - bins[0].im, 0};
    bins[0] = {bins[0].re + bins[0].im, 0};
    workers.ParallelFor(half / 2, FftGrainFor(1), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t k = begin + 1; k <= end; ++k) {
        const Number a = bins[k], b = bins[half - k];
        const Number even = {(a.re + b.re) / 2, (a.im - b.im) / 2};
        const Number odd = Multiply(Number{(a.im + b.im) / 2, (b.re - a.re) / 2}, roots_[k]);
        bins[k] = SumOf(even, odd);
        bins[half - k] = {even.re - odd.re, odd.im - even.im};
      }
    });
  }

  void FromOddReals(const Real* reals, Real scale, Number* bins, Scratch& scratch,
                    Workers& workers) const {
    const auto read = [&](std::int64_t first, int count, Number* to) {
      for (int i = 0; i < count; ++i) to[i] = {reals[first + i] * scale, 0};
    };
    const auto write = [&](std::int64_t first, int count, const Number* from) {
      for (int i = 0; i < count && 2 * (first + i) < n_; ++i) bins[first + i] = from[i];
      if (first == 0) bins[0].im = 0;
    };
    complex_->Run(read, nullptr, write, scratch, workers);
  }

  // The reverse of JoinHalves(), as the bins are read.
  void ToEvenReals(const auto& bin, Number* pairs, Scratch& scratch, Workers& workers) const {
    const auto read = [&](std::int64_t first, int count, Number* to) {
      for (std::int64_t k = first; k < first + count; ++k) {
        const Number a = bin(k), b = bin(n_ / 2 - k);
        const Number odd = Multiply(Number{a.re - b.re, a.im + b.im}, roots_[k]);
        *to++ = {a.re + b.re - odd.im, a.im - b.im + odd.re};
      }
    };
    complex_->Run(read, pairs, WriterOf(pairs), scratch, workers);
  }

  void ToOddReals(const auto& bin, Real* reals, Scratch& scratch, Workers& workers) const {
    const auto read = [&](std::int64_t first, int count, Number* to) {
      for (std::int64_t k = first; k < first + count; ++k) {
        *to++ = 2 * k < n_ ? bin(k) : Conjugate(bin(n_ - k));
      }
    };
    const auto write = [&](std::int64_t first, int count, const Number* from) {
      for (int i = 0; i < count; ++i) reals[first + i] = from[i].re;
    };
    complex_->Run(read, nullptr, write, scratch, workers);
  }

  const PlanKey key_;
  const std::int64_t n_;
  const Roots<Real> roots_;
  const std::unique_ptr<LongFft<Real>> complex_;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_LONG_LINE_H_
