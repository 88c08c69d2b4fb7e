#include "kernels/cpu/fft/long_fft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/formulas/roots.h"

namespace spectrad::cpu {
namespace {

// No machine has the memory for more, and the search for factors would take long.
constexpr std::int64_t kLongestFft = std::int64_t{1} << 38;

// A length as the product of two that FFTW gets whole.
struct Factors {
  std::int64_t first;
  std::int64_t second;

  std::int64_t product() const { return first * second; }
};

// The most even split of n, unless its longer part would be slow.
std::optional<Factors> Factorize(std::int64_t n) {
  const auto root = static_cast<std::int64_t>(std::sqrt(static_cast<double>(n)));
  const std::int64_t longest = std::max<std::int64_t>(1 << 16, 2 * root);
  for (std::int64_t first = root; first > 0 && first * longest >= n; --first) {
    if (n % first == 0) return Factors{first, n / first};
  }
  return std::nullopt;
}

// A fast length for the convolution that gives a transform of n points.
Factors PaddedFor(std::int64_t n) {
  const std::int64_t first = std::int64_t{1} << std::bit_width<std::uint64_t>(n) / 2;
  std::int64_t second = RoundUpSize(CeilDiv(2 * n - 1, first), 8);
  while (!LineKey<float>(second).smooth()) second += 8;
  return {first, second};
}

// The four-step algorithm, which is two passes over memory. The input is a matrix of `first` rows.
// Each of its columns is transformed, multiplied by roots of unity, and stored as a row of a second
// matrix. Transforming that one's columns where they lie leaves the result in order.
template <typename Real>
class SplitFft final : public LongFft<Real> {
  using Number = Complex<Real>;

 public:
  static absl::StatusOr<std::unique_ptr<SplitFft>> Create(Factors factors, bool inverse) {
    ABSL_ASSIGN_OR_RETURN(auto first, Columns<Real>::Create(factors.first, inverse));
    ABSL_ASSIGN_OR_RETURN(auto second, Columns<Real>::Create(factors.second, inverse));
    return std::make_unique<SplitFft>(std::move(first), std::move(second), inverse);
  }

  static Footprint FootprintOf(Factors factors, bool has_room) {
    return {Roots<Real>::Bytes(factors.product()) + LineKey<Real>(factors.first).table_bytes() +
                LineKey<Real>(factors.second).table_bytes(),
            has_room ? 0 : LineKey<Real>(factors.product()).input_bytes(),
            std::max(Columns<Real>::PanelBytes(factors.first),
                     Columns<Real>::PanelBytes(factors.second))};
  }

  SplitFft(Columns<Real> first, Columns<Real> second, bool inverse)
      : first_(std::move(first)), second_(std::move(second)), roots_(length(), inverse) {}

  std::int64_t length() const { return first_.length() * second_.length(); }

  void Run(Reader<Real> read, Number* room, Writer<Real> write, Scratch& scratch,
           Workers& workers) const override {
    // A prime that is short as a complex transform is one column.
    if (first_.length() == 1) return second_.Run(1, 1, read, write, workers);
    if (room == nullptr) {
      room = reinterpret_cast<Number*>(scratch.first.Get(length() * sizeof(Number), workers));
      if (room == nullptr) return;
    }
    first_.ForEachSpectrum(second_.length(), read, workers,
                           [&](std::int64_t column, const Number* spectrum) {
                             Twiddle(column, spectrum, room + column * first_.length());
                           });
    second_.Run(1, first_.length(), ReaderOf(room), write, workers);
  }

 private:
  // Multiplies bin k by root number column * k. Taking that as the product of two roots leaves few
  // to look up, and a loop that can be vectorised.
  void Twiddle(std::int64_t column, const Number* spectrum, Number* to) const {
    constexpr std::int64_t kFine = 32;
    const std::int64_t bins = first_.length();
    std::array<Number, kFine> fine;
    for (int k = 0; k < std::min(kFine, bins); ++k) fine[k] = roots_[column * k];
    for (std::int64_t start = 0; start < bins; start += kFine) {
      const Number coarse = roots_[column * start];
      const std::int64_t count = std::min(kFine, bins - start);
      for (std::int64_t k = 0; k < count; ++k) {
        to[start + k] = Multiply(spectrum[start + k], Multiply(coarse, fine[k]));
      }
    }
  }

  const Columns<Real> first_;
  const Columns<Real> second_;
  const Roots<Real> roots_;
};

// Bluestein's algorithm, for a length with a large prime factor. With c[j] = exp(-i pi j^2 / n),
// the transform is c times the convolution of x c with conj(c). The spectrum of conj(c) is computed
// on each run: as a table it would be twice the size of a row, and hold up the planners.
template <typename Real>
class ChirpFft final : public LongFft<Real> {
  using Number = Complex<Real>;

 public:
  static Footprint FootprintOf(std::int64_t n) {
    Footprint footprint = SplitFft<Real>::FootprintOf(PaddedFor(n), /*has_room=*/false);
    footprint.tables += Roots<Real>::Bytes(2 * n);
    footprint.scratch *= 2;
    return footprint;
  }

  ChirpFft(std::int64_t n, bool inverse, std::unique_ptr<SplitFft<Real>> padded)
      : n_(n), roots_(2 * n, inverse), padded_(std::move(padded)) {}

  void Run(Reader<Real> read, Number* /*room*/, Writer<Real> write, Scratch& scratch,
           Workers& workers) const override {
    const std::int64_t length = padded_->length();
    auto* kernel = reinterpret_cast<Number*>(scratch.first.Get(length * sizeof(Number), workers));
    auto* product = reinterpret_cast<Number*>(scratch.second.Get(length * sizeof(Number), workers));
    if (kernel == nullptr || product == nullptr) return;

    // With the convolution's scale. Its second half holds the negative times.
    const auto read_kernel = [&](std::int64_t first, int count, Number* to) {
      const Real scale = Real{1} / length;
      Chirp chirp(*this, first < n_ ? first : first - length);
      for (int i = 0; i < count; ++i) {
        if (first + i == length - n_ + 1) chirp = Chirp(*this, 1 - n_);
        const bool within = first + i < n_ || first + i > length - n_;
        to[i] = within ? ProductOf(Conjugate(chirp.Next()), scale) : Number{};
      }
    };
    padded_->Run(read_kernel, kernel, WriterOf(kernel), scratch, workers);

    // The inverse transform is a forward one between two conjugations.
    const auto read_signal = [&](std::int64_t first, int count, Number* to) {
      const int valid = std::clamp<std::int64_t>(n_ - first, 0, count);
      std::fill(to + valid, to + count, Number{});
      if (valid == 0) return;
      read(first, valid, to);
      Chirp chirp(*this, first);
      for (int i = 0; i < valid; ++i) to[i] = Multiply(to[i], chirp.Next());
    };
    const auto write_product = [&](std::int64_t first, int count, const Number* from) {
      for (int i = 0; i < count; ++i) {
        product[first + i] = Conjugate(Multiply(from[i], kernel[first + i]));
      }
    };
    padded_->Run(read_signal, product, write_product, scratch, workers);

    const auto write_result = [&](std::int64_t first, int count, const Number* from) {
      const int valid = std::clamp<std::int64_t>(n_ - first, 0, count);
      if (valid == 0) return;
      Number line[kPanelWidth];
      Chirp chirp(*this, first);
      for (int i = 0; i < valid; ++i) line[i] = Multiply(Conjugate(from[i]), chirp.Next());
      write(first, valid, line);
    };
    padded_->Run(ReaderOf(product), /*room=*/kernel, write_result, scratch, workers);
  }

 private:
  // Gives c[j], c[j + 1] and so on. It keeps j^2 modulo 2n by adding the odd numbers.
  class Chirp {
   public:
    Chirp(const ChirpFft& fft, std::int64_t j)
        : roots_(&fft.roots_),
          period_(2 * fft.n_),
          square_(__int128_t{j} * j % period_),
          odd_(((2 * j + 1) % period_ + period_) % period_) {}

    Number Next() {
      const Number c = (*roots_)[square_];
      square_ += odd_ - (square_ + odd_ >= period_ ? period_ : 0);
      odd_ += 2 - (odd_ + 2 >= period_ ? period_ : 0);
      return c;
    }

   private:
    const Roots<Real>* roots_;
    std::int64_t period_;
    std::int64_t square_;
    std::int64_t odd_;
  };

  const std::int64_t n_;
  const Roots<Real> roots_;
  const std::unique_ptr<SplitFft<Real>> padded_;
};

}  // namespace

template <typename Real>
absl::StatusOr<std::unique_ptr<LongFft<Real>>> LongFft<Real>::Create(std::int64_t n, bool inverse) {
  if (const std::optional<Factors> factors = Factorize(n)) {
    return SplitFft<Real>::Create(*factors, inverse);
  }
  ABSL_ASSIGN_OR_RETURN(auto padded, SplitFft<Real>::Create(PaddedFor(n), /*inverse=*/false));
  return std::make_unique<ChirpFft<Real>>(n, inverse, std::move(padded));
}

template <typename Real>
Footprint LongFft<Real>::FootprintOf(std::int64_t n, bool has_room) {
  if (n > kLongestFft) return {.scratch = kTooLarge};
  const std::optional<Factors> factors = Factorize(n);
  return factors ? SplitFft<Real>::FootprintOf(*factors, has_room) : ChirpFft<Real>::FootprintOf(n);
}

template class LongFft<float>;
template class LongFft<double>;

}  // namespace spectrad::cpu
