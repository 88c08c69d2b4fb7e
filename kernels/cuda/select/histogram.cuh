// A block's shared memory, and a histogram of items over their own range.
//
// Blocks have any power of two of threads from 32, chosen at run time. Every function here is
// called by all threads of a block.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_HISTOGRAM_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_HISTOGRAM_CUH_

#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include <cstdint>

#include "kernels/cuda/select/items.cuh"

namespace spectrad::cuda {

// SortSharedBytes() of it: the items, one spare, the bins, and one spare.
extern __shared__ uint4 shared_memory[];

template <typename Item>
__device__ __forceinline__ Item* SharedItems() {
  return reinterpret_cast<Item*>(shared_memory);
}

__device__ __forceinline__ std::uint32_t* SharedBins() {
  return reinterpret_cast<std::uint32_t*>(shared_memory + blockDim.x * (kSortBytesPerThread / 16) +
                                          1);
}

// These leave their result in every lane.
__device__ __forceinline__ std::uint32_t WarpMin(std::uint32_t x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(~0U, x);
#else
  for (int step = 16; step > 0; step /= 2) x = min(x, __shfl_xor_sync(~0U, x, step));
  return x;
#endif
}

__device__ __forceinline__ std::uint32_t WarpSum(std::uint32_t x) {
  cub::WarpReduce<std::uint32_t>::TempStorage unused;
  return __shfl_sync(~0U, cub::WarpReduce<std::uint32_t>(unused).Sum(x), 0);
}

// Word by word from the top, among the lanes that are still least.
template <typename Item>
__device__ __forceinline__ Item WarpMinItem(Item item) {
  Item least = 0;
  bool tied = true;
#pragma unroll
  for (int shift = sizeof(Item) == 8 ? 32 : 64; shift >= 0; shift -= 32) {
    const auto word = static_cast<std::uint32_t>(item >> shift);
    const std::uint32_t least_word = WarpMin(tied ? word : ~0U);
    tied &= word == least_word;
    least |= Item{least_word} << shift;
  }
  return least;
}

// Above every item, since an index has at most 31 bits.
template <typename Item>
inline constexpr Item kBeyond = sizeof(Item) == 8 ? ~Item{0} : ~Item{0} >> (sizeof(Item) * 2);

template <typename Item>
struct Range {
  Item low = kBeyond<Item>;
  Item high = 0;

  __device__ __forceinline__ void Add(Item item) {
    low = item < low ? item : low;
    high = item > high ? item : high;
  }

  // Makes every thread's range that of the whole block. Synchronises, and needs another barrier
  // before its next call.
  __device__ __forceinline__ void Merge() {
    __shared__ Item lows[32], flipped_highs[32];
    low = WarpMinItem(low);
    Item flipped = WarpMinItem(high ^ kBeyond<Item>);
    const int lane = threadIdx.x % 32;
    if (lane == 0) lows[threadIdx.x / 32] = low, flipped_highs[threadIdx.x / 32] = flipped;
    __syncthreads();
    if (blockDim.x > 32) {
      const int warp = lane & (blockDim.x / 32 - 1);
      low = WarpMinItem(lows[warp]);
      flipped = WarpMinItem(flipped_highs[warp]);
    }
    high = flipped ^ kBeyond<Item>;
  }
};

// Equal bins over a range of items: 4 or 8 for each thread.
template <typename Item>
struct Histogram {
  // The bin that holds the item of a wanted rank.
  struct Edge {
    std::uint32_t bin, start, end;
  };

  int quads;
  Item low = 0;
  int shift = 0;
  Edge edge = {};

  __device__ __forceinline__ uint4* OwnBins() const {
    return reinterpret_cast<uint4*>(SharedBins()) + threadIdx.x * quads;
  }

  __device__ __forceinline__ void Clear() const {
    for (int i = 0; i < quads; ++i) OwnBins()[i] = {};
  }

  __device__ __forceinline__ void Cover(const Range<Item>& range) {
    const Item span = range.high - range.low;
    int bits = 64 - __clzll(static_cast<std::uint64_t>(span));
    if constexpr (sizeof(Item) > 8) {
      if (span >> 64 != 0) bits = 128 - __clzll(static_cast<std::uint64_t>(span >> 64));
    }
    low = range.low;
    shift = max(0, bits - (31 - __clz(4 * quads * blockDim.x)));
  }

  __device__ __forceinline__ std::uint32_t BinOf(Item item) const { return (item - low) >> shift; }

  // After Scan(), for a bin up to the edge.
  __device__ __forceinline__ std::uint32_t End(std::uint32_t bin) const {
    return bin == edge.bin ? edge.end : SharedBins()[bin + 1];
  }

  // Turns the counts into starts, and finds the edge for the `wanted`-th item. Returns whether a
  // bin up to the edge has more than `crowd` items. Synchronises before and after.
  __device__ __forceinline__ bool Scan(std::uint32_t wanted, std::uint32_t crowd) {
    __shared__ std::uint32_t warp_sums[32];
    __shared__ Edge shared_edge;
    __syncthreads();
    uint4 counts[2] = {OwnBins()[0], quads > 1 ? OwnBins()[1] : uint4{}};
    const std::uint32_t sum = counts[0].x + counts[0].y + counts[0].z + counts[0].w + counts[1].x +
                              counts[1].y + counts[1].z + counts[1].w;
    std::uint32_t start;
    cub::WarpScan<std::uint32_t>::TempStorage unused;
    cub::WarpScan<std::uint32_t>(unused).ExclusiveSum(sum, start);
    if (blockDim.x > 32) {
      const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
      if (lane == 31) warp_sums[warp] = start + sum;
      __syncthreads();
      start += WarpSum(lane < warp ? warp_sums[lane] : 0);
    }
    bool crowded = false;
    // Bins beyond the edge are never looked at again.
    if (start < wanted) {
      std::uint32_t bin = threadIdx.x * 4 * quads;
      const auto advance = [&](std::uint32_t& count) {
        const std::uint32_t end = start + count;
        crowded |= start < wanted && count > crowd;
        if (start < wanted && wanted <= end) shared_edge = {bin, start, end};
        count = start;
        start = end;
        ++bin;
      };
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (i == quads) break;
        advance(counts[i].x), advance(counts[i].y), advance(counts[i].z), advance(counts[i].w);
        OwnBins()[i] = counts[i];
      }
    }
    crowded = __syncthreads_or(crowded);
    edge = shared_edge;
    return crowded;
  }
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_HISTOGRAM_CUH_
