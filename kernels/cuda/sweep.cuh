// Kernels that take a few totals over each of many runs, each of which may need those before it,
// and then write something that needs them all.
//
// A block takes a short run, in one launch. Many blocks share a long one, and so need a launch for
// each total: it reads the earlier totals' shares from scratch, adds its own, and ends. The kernel
// is written once for both:
//
//   __global__ void Kernel(Sweep sweep) {
//     int largest;
//     if (!sweep.Largest(n, largest, [&](std::int64_t i) { ... })) return;
//     sweep.ForEach(n, [&](std::int64_t i) { ... });
//   }
//
// The order of a sum depends on the length of the run alone.

#ifndef SPECTRAD_KERNELS_CUDA_SWEEP_CUH_
#define SPECTRAD_KERNELS_CUDA_SWEEP_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/sweep.h"
#include "kernels/cuda/team_fold.cuh"
#include "kernels/formulas/elementwise.h"

namespace spectrad::cuda {

// All threads of a block make the same calls.
class Sweep {
 public:
  // Launches `kernel(sweep, arguments...)` for `runs` runs of n elements, each `width` reals. It
  // must take exactly `totals` totals. `scratch` has SweepScratchBytes().
  template <typename... Parameters, typename... Arguments>
  static cudaError_t Launch(void (*kernel)(Sweep, Parameters...), std::int64_t runs, std::int64_t n,
                            int width, int totals, std::byte* scratch, cudaStream_t stream,
                            Arguments... arguments) {
    const int slices = SweepSlices(n);
    const int threads = std::bit_floor<std::uint64_t>(
        std::clamp<std::int64_t>(n * width / 8, 32, slices > 1 ? 256 : 1024));
    for (int launch = 0; launch <= (slices > 1 ? totals : 0); ++launch) {
      kernel<<<runs * slices, threads, 0, stream>>>(Sweep(slices, launch, scratch), arguments...);
    }
    return cudaGetLastError();
  }

  __device__ std::int64_t run() const { return blockIdx.x / slices_; }
  // True on one thread of each run.
  __device__ bool leads() const { return blockIdx.x % slices_ == 0 && threadIdx.x == 0; }

  // Calls `visit(i)` for each i below n. A thread gets the same i each time.
  //
  // Loads cannot overtake the stores of an earlier visit. To keep several loads under way, `visit`
  // can do only its loads, and return a function with the rest. ForEach() then makes four visits
  // before it calls their functions.
  template <typename Visit>
  __device__ void ForEach(std::int64_t n, Visit visit) const {
    ForEach(n, visit, [](auto...) {});
  }

  // These call `term(i)` once for each i below n, in one of the launches. They return false if this
  // launch is to end.
  template <typename Number, typename Term>
  __device__ bool Sum(std::int64_t n, Number& sum, Term term) {
    sum = {};
    return Total(n, sum, term, [](auto a, auto b) { return SumOf(a, b); });
  }
  template <typename Term>
  __device__ bool Largest(std::int64_t n, int& largest, Term term) {
    largest = INT_MIN;
    return Total(n, largest, term, [](int a, int b) { return max(a, b); });
  }

 private:
  Sweep(int slices, int launch, std::byte* scratch)
      : slices_(slices), launch_(launch), scratch_(scratch) {}

  // Passes what each visit gives to `take`.
  template <typename Visit, typename Take>
  __device__ void ForEach(std::int64_t n, Visit visit, Take take) const {
    const int step = slices_ * blockDim.x;
    std::int64_t i = blockIdx.x % slices_ * blockDim.x + threadIdx.x;
    if constexpr (std::is_invocable_v<decltype(visit(i))>) {
      for (; i + 3 * step < n; i += 4 * step) {
        const std::array loaded = {visit(i), visit(i + step), visit(i + 2 * step),
                                   visit(i + 3 * step)};
#pragma unroll
        for (const auto& finish : loaded) take(finish());
      }
      for (; i < n; i += step) take(visit(i)());
    } else {
#pragma unroll 8
      for (; i < n; i += step) {
        if constexpr (std::is_void_v<decltype(visit(i))>) {
          visit(i);
        } else {
          take(visit(i));
        }
      }
    }
  }

  template <typename Value, typename Term, typename Join>
  __device__ bool Total(std::int64_t n, Value& total, Term term, Join join) {
    __shared__ Value warps[kMaxSweepTotals][32];
    const int number = totals_++;
    const auto share = [&](std::int64_t block) -> Value& {
      return *reinterpret_cast<Value*>(scratch_ +
                                       (block * kMaxSweepTotals + number) * kSweepTotalBytes);
    };
    const bool known = number < launch_;
    if (!known) {
      ForEach(n, term, [&](Value value) { total = join(total, value); });
    } else if (threadIdx.x < slices_) {
      total = share(run() * slices_ + threadIdx.x);
    }
    total = TeamFold(total, blockDim.x, warps[number], join);
    if (known || slices_ == 1) return true;
    if (threadIdx.x == 0) share(blockIdx.x) = total;
    return false;
  }

  int slices_;
  int launch_;
  std::byte* scratch_;
  int totals_ = 0;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SWEEP_CUH_
