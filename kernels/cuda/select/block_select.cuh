// Exact selection by one block, from any number of items.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SELECT_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SELECT_CUH_

#include <cstdint>

#include "kernels/cuda/select/block_sort.cuh"

namespace spectrad::cuda {

// A radix select. Of the items `load(0)` to `load(count - 1)` that are at least `floor`, it puts
// the `wanted` smallest, and a few more, in shared memory, and returns how many. Reads them three
// times, and once more whenever a bin has to be cut again.
template <typename Item, typename Loader>
__device__ __forceinline__ std::uint32_t KeepSmallest(Loader load, std::uint32_t count, Item floor,
                                                      std::uint32_t wanted) {
  __shared__ std::uint32_t kept;
  const auto each_within = [&](Item low, Item high, auto visit) {
    constexpr int kInFlight = 4;
#pragma unroll 1
    for (std::uint32_t first = threadIdx.x; first < count; first += kInFlight * blockDim.x) {
      Item items[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const std::uint32_t i = first + j * blockDim.x;
        items[j] = i < count ? load(i) : kBeyond<Item>;
      }
#pragma unroll
      for (const Item item : items) {
        if (low <= item && item <= high) visit(item);
      }
    }
  };

  __syncthreads();
  if (threadIdx.x == 0) kept = 0;
  Range<Item> range;
  each_within(floor, kBeyond<Item> - 1, [&](Item item) { range.Add(item); });
  range.Merge();
  for (std::uint32_t below = 0;;) {
    Histogram<Item> histogram = {2};
    histogram.Clear();
    histogram.Cover(range);
    __syncthreads();
    each_within(range.low, range.high,
                [&](Item item) { atomicAdd(&SharedBins()[histogram.BinOf(item)], 1); });
    histogram.Scan(wanted - below, count);
    const auto& edge = histogram.edge;
    range.low += Item{edge.bin} << histogram.shift;
    const Item width = (Item{1} << histogram.shift) - 1;
    if (range.high - range.low > width) range.high = range.low + width;
    if (below + edge.end <= blockDim.x * kItemsPerThread<Item>) break;
    below += edge.start;
  }
  each_within(floor, range.high,
              [&](Item item) { SharedItems<Item>()[atomicAdd(&kept, 1)] = item; });
  __syncthreads();
  return kept;
}

// Drops the items' keys, and sorts what is left.
template <typename Item>
__device__ __noinline__ void SortByIndex(std::uint32_t count) {
  for (std::uint32_t i = threadIdx.x; i < count; i += blockDim.x)
    SharedItems<Item>()[i] &= 0xffffffffU;
  SortSmallest<Item>(count, count);
}

// Sorts the `count` items in shared memory, and writes the `wanted` smallest as the winners from
// rank `first` on.
template <typename Item>
__device__ __forceinline__ void SortAndWrite(const Runs& runs, std::uint32_t run,
                                             const Winners& winners, std::uint32_t first,
                                             std::uint32_t count, std::uint32_t wanted) {
  Item* items = SharedItems<Item>();
  SortSmallest<Item>(count, wanted);
  if (winners.by_index) SortByIndex<Item>(wanted);
  WriteWinners(runs, run, winners, first, wanted, items);
}

// The path for a sample that misled: selects `wanted` winners from `floor` on, straight from the
// run.
template <typename Item>
__device__ __noinline__ void SelectExactly(const Runs& runs, std::uint32_t run,
                                           const Winners& winners, Item floor, std::uint32_t first,
                                           std::uint32_t wanted) {
  const auto load = [&](std::uint32_t i) { return LoadItem<Item>(runs, run, i); };
  while (wanted > 0) {
    const std::uint32_t now = min(wanted, blockDim.x * kItemsPerThread<Item>);
    const std::uint32_t kept = KeepSmallest(load, runs.n, floor, now);
    SortAndWrite<Item>(runs, run, winners, first, kept, now);
    floor = SharedItems<Item>()[now - 1] + 1;
    first += now;
    wanted -= now;
  }
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_BLOCK_SELECT_CUH_
