// The points that a thread holds in its registers during a Move, and their ways in and out.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_FRAGMENT_CUH_
#define SPECTRAD_KERNELS_CUDA_BLOCK_FRAGMENT_CUH_

#include <type_traits>

#include "kernels/cuda/block/block.cuh"
#include "kernels/cuda/block/butterflies.cuh"

namespace spectrad::cuda::block {

// A complex number that stays in a pair of neighbouring registers, as loads and stores want it.
template <typename Real>
class alignas(2 * sizeof(Real)) HeldPoint {
 public:
  HeldPoint() = default;
  __device__ HeldPoint(Complex<Real> z) : z_(z) {}
  __device__ Complex<Real> get() const { return z_; }

 private:
  Complex<Real> z_ = {};
};

#if defined(__CUDA_ARCH__) && !defined(__CUDACC_RTC__)
template <>
class HeldPoint<float> {
 public:
  HeldPoint() = default;
  __device__ HeldPoint(Complex<float> z) {
    asm("mov.b64 %0, {%1, %2};" : "=l"(bits_) : "f"(z.re), "f"(z.im));
  }
  __device__ Complex<float> get() const {
    Complex<float> z;
    asm("mov.b64 {%0, %1}, %2;" : "=f"(z.re), "=f"(z.im) : "l"(bits_));
    return z;
  }

 private:
  std::uint64_t bits_ = 0;
};
#endif

// Data that is read once must not push the plans' tables out of the cache.
template <typename Real>
__device__ __forceinline__ HeldPoint<Real> ReadOnce(const HeldPoint<Real>* point) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint64_t, double2>;
  return BitCast<HeldPoint<Real>>(__ldcs(reinterpret_cast<const Bits*>(point)));
}

// The unsigned integer of a size.
template <int kBytes>
using Word =
    std::conditional_t<kBytes <= 2, std::conditional_t<kBytes == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>;

// Which NaN an operation gives is up to the compiler. So each number goes through this on its way
// out.
template <typename Real>
__device__ __forceinline__ Real WithPlainNan(Real x) {
  if constexpr (sizeof(Real) == 4) {
    return x != x ? BitCast<float>(0x7fffffffU) : x;
  } else {
    return x != x ? BitCast<double>(std::uint64_t{0x7ff8} << 48) : x;
  }
}

// Up to kHeld points of one line: those at `number`, `number + fragments()`, and so on.
template <typename Real>
struct Fragment {
  __device__ int fragments() const { return move.fragments.value; }
  // A bit for each of the fragment's points that lies before that point of the line.
  __device__ std::uint32_t MaskBefore(int point) const {
    if (kSpecialized && point == fragments() * move.held) return (1U << move.held) - 1;
    return (1U << move.fragments.Quotient(point + fragments() - 1 - number)) - 1;
  }

  // Calls `visit(i)` for each point. The general kernel adds the few that make whole groups.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) const {
    if constexpr (kSpecialized) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (i < move.held) visit(i);
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) visit(i);
    if (move.held <= 8) return;
#pragma unroll
    for (int i = 8; i < 12; ++i) visit(i);
    if (move.held <= 12) return;
#pragma unroll
    for (int i = 12; i < kHeld; ++i) visit(i);
  }
  template <typename Visit>
  __device__ __forceinline__ void ForEachIn(std::uint32_t mask, Visit visit) const {
    ForEach([&](int i) {
      if (mask & 1U << i) visit(i);
    });
  }
  template <typename Function>
  __device__ __forceinline__ void Change(Function function) {
    ForEach([&](int i) { points[i] = function(points[i].get()); });
  }

  // Replaces each point by `join(point, fetch(i))`. There are registers for only a few arguments.
  template <typename Fetch, typename Join>
  __device__ __forceinline__ void JoinWith(Fetch fetch, Join join) {
    constexpr int kAtOnce = 8 * sizeof(Real) / sizeof(fetch(0));
#pragma unroll
    for (int first = 0; first < kHeld; first += kAtOnce) {
      if (first >= move.held) break;
      decltype(fetch(0)) fetched[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) fetched[i] = fetch(first + i);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        points[first + i] = join(points[first + i].get(), fetched[i]);
    }
  }
  template <typename T, typename Join>
  __device__ __forceinline__ void JoinWithArguments(const Addresses& arguments, Join join) {
    JoinWith([&](int i) { return located & 1U << i ? FromTable(arguments.At<T>(i)) : T{}; }, join);
  }

  // For a new fragment. All loads are under way before the first is used.
  __device__ __forceinline__ void Load(const Addresses& source) {
    if (source.dtype == Dtype::kComplex64 || source.dtype == Dtype::kComplex128) {
      ForEachIn(located, [&](int i) { points[i] = ReadOnce(source.At<HeldPoint<Real>>(i)); });
      return;
    }
    VisitDtype(source.dtype, [&]<typename T>(T) {
      // A transform's precision is that of its input's type.
      if constexpr (std::is_same_v<RealOf<T>, Real> && !std::is_same_v<T, Complex<Real>>) {
        // Whole registers, since to pack smaller ones would wait for each load.
        Word<std::max<int>(sizeof(T), 4)> loaded[kHeld] = {};
        ForEachIn(located, [&](int i) { loaded[i] = *source.At<Word<sizeof(T)>>(i); });
        ForEach([&](int i) {
          points[i] = Convert<Complex<Real>>(BitCast<T>(static_cast<Word<sizeof(T)>>(loaded[i])));
        });
      }
    });
  }

  __device__ __forceinline__ void Store(const Addresses& target) const {
    if (target.dtype == Dtype::kComplex64 || target.dtype == Dtype::kComplex128) {
      ForEachIn(located, [&](int i) {
        const Complex<Real> z = points[i].get();
        *target.At<HeldPoint<Real>>(i) = Complex<Real>{WithPlainNan(z.re), WithPlainNan(z.im)};
      });
    } else {
      ForEachIn(located, [&](int i) { *target.At<Real>(i) = WithPlainNan(points[i].get().re); });
    }
  }

  // Calls `visit(slot, point)` for each point, with its place in the line.
  template <typename Slot, typename Visit>
  __device__ __forceinline__ void WithSlots(const Slots& slots, Complex<Real>* line, Visit visit) {
    const std::uint32_t mask = slots.located ? located : MaskBefore(slots.points);
    if (mask == 0) return;
    const std::uint16_t* positions = slots.positions + slots.direction * number;
    Slot* first = reinterpret_cast<Slot*>(line);
    if (const int stride = slots.stride; stride != 0) {
      first += FromTable(positions);
      ForEachIn(mask, [&](int i) { visit(first[i * stride], points[i]); });
      return;
    }
    const int step = slots.direction * fragments();
#pragma unroll
    for (int from = 0; from < kHeld; from += 4) {
      if (from >= move.held) break;
      int at[4];
#pragma unroll
      for (int i = from; i < from + 4; ++i)
        at[i % 4] = mask & 1U << i ? FromTable(positions + i * step) : 0;
#pragma unroll
      for (int i = from; i < from + 4; ++i) {
        if (mask & 1U << i) visit(first[at[i % 4]], points[i]);
      }
    }
  }

  __device__ __forceinline__ void Read(const Slots& slots, Complex<Real>* line) {
    if (slots.halves)
      return WithSlots<Real>(slots, line,
                             [](Real slot, HeldPoint<Real>& z) { z = Complex<Real>{slot, 0}; });
    WithSlots<HeldPoint<Real>>(slots, line,
                               [](HeldPoint<Real> slot, HeldPoint<Real>& z) { z = slot; });
  }

  // Untangling bin k also needs its mirror image, bin n / 2 - k. The images of this fragment's bins
  // make up another fragment, in reverse order. Bin 0 is its own image.
  __device__ __forceinline__ void Read(const ReadBins& bins, const Complex<Real>* line) {
    const Complex<Real>* own = line + FromTable(bins.positions + number);
    const Complex<Real>* image =
        line + FromTable(bins.positions + (fragments() - number)) + (move.held - 1) * bins.stride;
    const auto* roots = static_cast<const Complex<Real>*>(bins.roots) + number;
    ForEach([&](int i) {
      // A point that is not there repeats the last.
      const int j = min(i, move.held - 1);
      const Complex<Real>* other = j == 0 && number == 0 ? own : image - j * bins.stride;
      points[i] = Untangled(own[j * bins.stride], *other, FromTable(roots + j * fragments()));
    });
  }

  __device__ __forceinline__ void Write(const Slots& slots, Complex<Real>* line) {
    if (slots.halves)
      return WithSlots<Real>(slots, line, [](Real& slot, HeldPoint<Real> z) { slot = z.get().re; });
    WithSlots<HeldPoint<Real>>(slots, line,
                               [](HeldPoint<Real>& slot, HeldPoint<Real> z) { slot = z; });
  }

  // Whether the points could belong to a line that needs a shift. Their sum is from 1 to 32 times
  // the largest part.
  __device__ __forceinline__ bool IsUnusual() const {
    Complex<Real> sum = {};
    ForEach([&](int i) {
      sum = sum + Complex<Real>{fabs(points[i].get().re), fabs(points[i].get().im)};
    });
    const Real size = sum.re + sum.im;
    return size != 0 &&
           !(IsOrdinary<Real>(ExponentOf(size)) && IsOrdinary<Real>(ExponentOf(size) - 6));
  }

  const Move& move;
  int number;
  // From the last Locate: a bit for each point that takes part, the line's transform, and where the
  // first point and the next lie in that.
  std::uint32_t located = 0;
  std::uint32_t transform = 0;
  std::int64_t first_point = 0;
  int point_step = 0;
  HeldPoint<Real> points[kHeld] = {};
};

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_FRAGMENT_CUH_
