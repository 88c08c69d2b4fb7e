// Sorts the smallest of the items in a block's shared memory.
//
// The items that pass a threshold are spread fairly evenly over their range, even when keys tie,
// since the index is part of the item. So one histogram puts each in a bin with a few others, and
// counting within the bin gives its rank; bins beyond the wanted rank are dropped unsorted. Where
// the items crowd into a few bins, a second histogram spreads them, and then a merge sort bounds
// the time.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SORT_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SORT_CUH_

#include <cub/block/block_merge_sort.cuh>
#include <cuda/std/functional>

#include <cstdint>

#include "kernels/cuda/select/histogram.cuh"

namespace spectrad::cuda {

template <typename Item>
__device__ __forceinline__ void MergeSort(int count) {
  constexpr int kOwn = kItemsPerThread<Item>;
  Item* items = SharedItems<Item>();
  const int padded = max(kOwn, 1 << (32 - __clz(count - 1)));
  const int first = threadIdx.x * kOwn;
  const bool active = first < padded;
  const ::cuda::std::less<Item> less;
  Item own[kOwn] = {};
  if (active) {
#pragma unroll
    for (int j = 0; j < kOwn; ++j) {
      const int i = j * (padded / kOwn) + threadIdx.x;
      own[j] = i < count ? items[i] : kBeyond<Item>;
    }
    cub::NullType no_values[kOwn];
    cub::StableOddEvenSort(own, no_values, less);
  }
  for (int width = kOwn;; width *= 2) {
    __syncthreads();
    if (active) {
#pragma unroll
      for (int j = 0; j < kOwn; ++j) items[first + j] = own[j];
    }
    __syncthreads();
    if (width == padded) return;
    if (active) {
      const int left = first & -2 * width, right = left + width, before = first - left;
      const int from_left = cub::MergePath(items + left, items + right, width, width, before, less);
      int sources[kOwn];
      cub::SerialMerge(items, left + from_left, right + before - from_left, width - from_left,
                       width - (before - from_left), own, sources, less);
    }
  }
}

// Calls `visit(j, i)` for the j-th of this thread's places i below `end`.
template <typename Item, typename Visitor>
__device__ __forceinline__ void ForOwnPlaces(std::uint32_t end, Visitor visit) {
#pragma unroll
  for (int j = 0; j < kItemsPerThread<Item>; ++j) {
    const std::uint32_t i = j * blockDim.x + threadIdx.x;
    if (i >= end) break;
    visit(j, i);
  }
}

// A thread's items on their way to their bins.
template <typename Item>
struct OwnItems {
  // Counting within a larger bin would take longer than another histogram.
  static constexpr std::uint32_t kCrowd = 40;

  Item own[kItemsPerThread<Item>] = {};
  // The bin, and once the items are counted, the place within it in the high half.
  std::uint32_t places[kItemsPerThread<Item>] = {};

  // Moves the items up to the histogram's edge into the order of their bins, which must be clear.
  // Returns whether one is crowded.
  __device__ __forceinline__ bool Scatter(std::uint32_t count, std::uint32_t wanted,
                                          Histogram<Item>& histogram) {
    std::uint32_t* bins = SharedBins();
    ForOwnPlaces<Item>(
        count, [&](int j, std::uint32_t) { places[j] |= atomicAdd(&bins[places[j]], 1) << 16; });
    const bool crowded = histogram.Scan(wanted, kCrowd);
    ForOwnPlaces<Item>(count, [&](int j, std::uint32_t) {
      const std::uint32_t bin = places[j] & 0xffff;
      if (bin <= histogram.edge.bin) SharedItems<Item>()[bins[bin] + (places[j] >> 16)] = own[j];
      places[j] = bin;
    });
    __syncthreads();
    return crowded;
  }

  // Moves each item to its rank, by counting within its bin.
  __device__ __forceinline__ void Rank(std::uint32_t count, const Histogram<Item>& histogram) {
    Item* items = SharedItems<Item>();
    ForOwnPlaces<Item>(count, [&](int j, std::uint32_t) {
      if (places[j] > histogram.edge.bin) return void(places[j] = ~0U);
      const std::uint32_t end = histogram.End(places[j]);
      places[j] = SharedBins()[places[j]];
#pragma unroll 1
      for (std::uint32_t other = places[j]; other < end; ++other)
        places[j] += items[other] < own[j];
    });
    __syncthreads();
    ForOwnPlaces<Item>(count, [&](int j, std::uint32_t) {
      if (places[j] != ~0U) items[places[j]] = own[j];
    });
    __syncthreads();
  }
};

// Equal bins over the items' range. Returns false if they crowd; those up to the histogram's edge
// are then in the order of their bins.
template <typename Item>
__device__ __forceinline__ bool SortByEqualBins(std::uint32_t count, std::uint32_t wanted,
                                                Histogram<Item>& histogram) {
  const Item* items = SharedItems<Item>();
  OwnItems<Item> held;
  Range<Item> range;
  ForOwnPlaces<Item>(count, [&](int j, std::uint32_t i) { range.Add(held.own[j] = items[i]); });
  histogram.Clear();
  range.Merge();
  histogram.Cover(range);
  ForOwnPlaces<Item>(count,
                     [&](int j, std::uint32_t) { held.places[j] = histogram.BinOf(held.own[j]); });
  if (held.Scatter(count, wanted, histogram)) return false;
  // Taken anew, neighbouring threads hold the items of one bin, and the dropped ones cost nothing.
  ForOwnPlaces<Item>(histogram.edge.end, [&](int j, std::uint32_t i) {
    held.places[j] = histogram.BinOf(held.own[j] = items[i]);
  });
  held.Rank(histogram.edge.end, histogram);
  return true;
}

// Cuts each of those bins into as many as it has items. This spreads floats, which gather in a few
// exponents.
template <typename Item>
__device__ __forceinline__ bool SortByFinerBins(std::uint32_t wanted, Histogram<Item>& histogram) {
  const std::uint32_t count = histogram.edge.end;
  OwnItems<Item> held;
  ForOwnPlaces<Item>(count, [&](int j, std::uint32_t i) {
    const std::uint32_t bin = histogram.BinOf(held.own[j] = SharedItems<Item>()[i]);
    const std::uint32_t start = SharedBins()[bin];
    const std::uint32_t fraction =
        (held.own[j] - histogram.low) >> max(histogram.shift - 16, 0)
                                             << max(16 - histogram.shift, 0) &
        0xffff;
    held.places[j] = start + (fraction * (histogram.End(bin) - start) >> 16);
  });
  __syncthreads();
  histogram.Clear();
  __syncthreads();
  if (held.Scatter(count, wanted, histogram)) return false;
  held.Rank(count, histogram);
  return true;
}

// Out of line, so that it takes no registers from the usual path.
template <typename Item>
__device__ __noinline__ void SortCrowded(std::uint32_t count, std::uint32_t wanted,
                                         Histogram<Item> histogram) {
  // What is left after many were dropped has a narrower range.
  if (4 * histogram.edge.end <= 3 * count && SortByEqualBins(histogram.edge.end, wanted, histogram))
    return;
  if (!SortByFinerBins(wanted, histogram)) MergeSort<Item>(histogram.edge.end);
}

// Leaves the `wanted` smallest of `count` items at the front, in order; 0 < wanted <= count.
// Synchronises before and after.
template <typename Item>
__device__ __forceinline__ void SortSmallest(std::uint32_t count, std::uint32_t wanted) {
  __syncthreads();
  if (count > 32) {
    Histogram<Item> histogram = {count > 2 * blockDim.x ? 2 : 1};
    if (!SortByEqualBins(count, wanted, histogram)) SortCrowded(count, wanted, histogram);
    return;
  }
  if (threadIdx.x < 32) {
    Item* items = SharedItems<Item>();
    const Item item = items[min(threadIdx.x, count - 1)];
    std::uint32_t rank = 0;
#pragma unroll 4
    for (std::uint32_t other = 0; other < count; ++other) rank += items[other] < item;
    __syncwarp();
    if (threadIdx.x < count) items[rank] = item;
  }
  __syncthreads();
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SORT_CUH_
