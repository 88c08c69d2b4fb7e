#include "kernels/cpu/normalize.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "kernels/cpu/grain.h"
#include "kernels/formulas/elementwise.h"
#include "kernels/formulas/exponents.h"

namespace spectrad::cpu {
namespace {

// The numbers that one thread reads or copies at a time.
constexpr std::int64_t kCopiedAtOnce = 1 << 17;

// Every transform pays for this loop. It compares only the top 16 bits of each number, which hold
// its exponent, since every x86-64 has a vector maximum for that width and no other.
template <typename Real>
int LargestExponent(const Real* run, std::int64_t count) {
  using Shorts [[gnu::vector_size(16)]] = std::int16_t;
  constexpr std::int64_t kAtOnce = 64 / sizeof(Real);
  std::array<Shorts, 4> tops = {};
  std::int64_t i = 0;
  for (; i + kAtOnce <= count; i += kAtOnce) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      Shorts shorts;
      std::memcpy(&shorts, run + i + j * kAtOnce / 4, sizeof(shorts));
      shorts &= 0x7fff;
      tops[j] = tops[j] > shorts ? tops[j] : shorts;
    }
  }
  std::array<Real, kAtOnce> largest;
  std::memcpy(largest.data(), tops.data(), sizeof(largest));
  int exponent = -kMaxExponent<Real>;
  for (const Real x : largest) exponent = std::max(exponent, ExponentOf(x));
  for (; i < count; ++i) exponent = std::max(exponent, ExponentOf(run[i]));
  return exponent;
}

}  // namespace

template <typename Real>
int ShiftOf(const Real* run, std::int64_t count, Workers& workers) {
  if (count <= kCopiedAtOnce) return ShiftFor<Real>(LargestExponent(run, count));
  std::mutex mutex;
  int largest = -kMaxExponent<Real>;
  workers.ParallelFor(count, kCopiedAtOnce, [&](std::int64_t begin, std::int64_t end) {
    const int own = LargestExponent(run + begin, end - begin);
    const std::lock_guard lock(mutex);
    largest = std::max(largest, own);
  });
  return ShiftFor<Real>(largest);
}

template <typename Real>
void CopyScaled(const Real* from, std::int64_t count, Real first, Real second, Real* to,
                Workers& workers) {
  const auto copy = [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) to[i] = from[i] * first * second;
  };
  if (count <= kCopiedAtOnce) return copy(0, count);
  workers.ParallelFor(count, kCopiedAtOnce, copy);
}

template int ShiftOf(const float*, std::int64_t, Workers&);
template int ShiftOf(const double*, std::int64_t, Workers&);
template void CopyScaled(const float*, std::int64_t, float, float, float*, Workers&);
template void CopyScaled(const double*, std::int64_t, double, double, double*, Workers&);

void RunFindShifts(const FindShifts& find, std::int64_t rows, std::byte* const* buffers,
                   Workers& workers) {
  VisitPrecision(find.dtype, [&]<typename Real>(Real) {
    workers.ParallelFor(
        rows * find.runs, GrainFor(find.n * sizeof(Real)),
        [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t run = begin; run < end; ++run) {
            const int shift = ShiftOf(ElementsOf<Real>(buffers, find.source) + find.StartOf(run),
                                      find.n, workers);
            ElementsOf<Real>(buffers, find.factors)[run] = PowerOfTwo<Real>(shift);
            ElementsOf<Real>(buffers, find.inverses)[run] = PowerOfTwo<Real>(-shift);
          }
        });
  });
}

}  // namespace spectrad::cpu
