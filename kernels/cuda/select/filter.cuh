// The one pass over the input: keeps the items up to a threshold.
//
// A thread has up to four 16-byte loads in flight, and reserves room for all that pass with one
// atomic. A run that does not start on 16 bytes is read from the vector that holds its start.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_FILTER_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_FILTER_CUH_

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/select/items.cuh"

namespace spectrad::cuda {

template <typename T>
struct Filter {
  using Item = ItemOf<T>;
  static constexpr int kPerVector = 16 / sizeof(T);
  static constexpr int kVectors = std::clamp<int>(128 / sizeof(Item) / kPerVector, 1, 4);
  static constexpr int kPerThread = kVectors * kPerVector;

  struct alignas(16) Vector {
    T elements[kPerVector];
  };

  // The most vectors that a run of n touches.
  static constexpr std::int64_t VectorsFor(std::int64_t n) {
    return n / kPerVector + (n % kPerVector == 0 ? 0 : 2);
  }

  __device__ __forceinline__ Filter(const Runs& runs, std::uint64_t run)
      : lead(run * runs.n % kPerVector),
        vectors(reinterpret_cast<const uint4*>(RunStart<T>(runs, run) - lead)),
        count((runs.n + lead + kPerVector - 1) / kPerVector),
        n(runs.n),
        index_shift(runs.index_shift),
        flip(runs.flip) {}

  // The block filters blockDim.x * kVectors vectors from `first` on, and calls `find_threshold()`
  // while they load. `kept` counts all that pass, but only the first `capacity` are stored.
  template <typename Threshold>
  __device__ __forceinline__ void Pass(std::uint32_t first, Threshold find_threshold, Item* items,
                                       std::uint32_t* kept, std::uint32_t capacity) const {
    uint4 loaded[kVectors];
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      loaded[v] = __ldg(vectors + min(first + v * blockDim.x + threadIdx.x, count - 1));
    }
    const Item threshold = find_threshold();
    Item own[kPerThread];
    std::uint32_t passed = 0;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const std::uint32_t index = (first + v * blockDim.x + threadIdx.x) * kPerVector - lead;
      const auto vector = BitCast<Vector>(loaded[v]);
#pragma unroll
      for (int e = 0; e < kPerVector; ++e) {
        const int j = v * kPerVector + e;
        own[j] = MakeItem(vector.elements[e], (index << index_shift) + (e << index_shift), flip);
        if (own[j] <= threshold) passed |= 1U << j;
      }
      if (index >= n || n - index < kPerVector) {
#pragma unroll 1
        for (int e = 0; e < kPerVector; ++e) {
          if (index + e >= n) passed &= ~(1U << (v * kPerVector + e));
        }
      }
    }
    if (passed == 0) return;
    const std::uint32_t place = atomicAdd(kept, __popc(passed));
    if (place + __popc(passed) > capacity) return;
    Item* next = items + place;
#pragma unroll
    for (int j = 0; j < kPerThread; ++j) {
      if (passed >> j & 1) *next++ = own[j];
    }
  }

  // The elements of the first vector that come before the run.
  std::uint32_t lead;
  const uint4* vectors;
  std::uint32_t count;
  std::uint32_t n;
  int index_shift;
  std::uint64_t flip;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_FILTER_CUH_
