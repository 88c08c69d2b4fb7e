// Items: making them from elements, sampling them, and writing out the winners.
//
// Kernels are compiled for the two widths of item only. Each loop that touches elements switches on
// their type outside of the loop.

#ifndef SPECTRAD_KERNELS_CUDA_SELECT_ITEMS_CUH_
#define SPECTRAD_KERNELS_CUDA_SELECT_ITEMS_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/select/runs.h"
#include "kernels/tensor/rank_key.h"

namespace spectrad::cuda {

using NarrowItem = std::uint64_t;
using WideItem = unsigned __int128;

template <typename Item>
inline constexpr int kItemsPerThread = kSortBytesPerThread / sizeof(Item);

// An element of runs that hold items.
template <typename Item>
struct Stored {
  Item item;
};

template <typename T>
struct ItemOfType {
  using Type = std::conditional_t<sizeof(RankKeyOf<T>) == 8, WideItem, NarrowItem>;
};
template <typename Item>
struct ItemOfType<Stored<Item>> {
  using Type = Item;
};
template <typename T>
using ItemOf = typename ItemOfType<T>::Type;

// Calls `visit(T{})` with the type of the runs' elements, whose items must be `Item`.
template <typename Item, typename Visitor>
constexpr void VisitRuns(const Runs& runs, Visitor visit) {
  if (runs.holds_items) return visit(Stored<Item>{});
  VisitDtype(runs.dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<ItemOf<T>, Item>) visit(T{});
  });
}

// `placed_index` is already shifted.
template <typename T>
__device__ __forceinline__ ItemOf<T> MakeItem(T element, std::uint32_t placed_index,
                                              std::uint64_t flip) {
  if constexpr (std::is_same_v<T, Stored<ItemOf<T>>>) {
    return element.item;
  } else {
    const auto key = static_cast<RankKeyOf<T>>(RankKey(element) ^ flip);
    return ItemOf<T>{key} << 32 | placed_index;
  }
}

// Where a run starts, among runs of `length`.
__device__ __forceinline__ std::uint64_t OffsetOf(const Runs& runs, std::uint32_t run,
                                                  std::uint64_t length) {
  if (runs.inner == 1) return run * length;
  const auto inner = static_cast<std::uint32_t>(runs.inner);
  return run / inner * length * inner + run % inner;
}

// Only LoadSample() and WriteWinners() take strided runs.
template <typename T>
__device__ __forceinline__ const T* RunStart(const Runs& runs, std::uint64_t run) {
  return static_cast<const T*>(runs.data) + run * runs.n;
}

// For slow paths: it switches on the type at every call.
template <typename Item>
__device__ __noinline__ Item LoadItem(const Runs& runs, std::uint64_t run, std::uint32_t i) {
  Item item = 0;
  VisitRuns<Item>(runs, [&]<typename T>(T) {
    item = MakeItem(RunStart<T>(runs, run)[i], i << runs.index_shift, runs.flip);
  });
  return item;
}

// A pseudo-random index within the i-th stride.
__device__ __forceinline__ std::uint32_t SampleIndex(const Runs& runs, std::uint32_t run,
                                                     std::uint32_t i, std::uint32_t stride) {
  std::uint32_t hash = (i + run * 0x632be5abU + runs.seed) * 0x9e3779b1U;
  hash = (hash ^ hash >> 15) * 0x85ebca6bU;
  return i * stride + __umulhi((hash ^ hash >> 13) * 0xc2b2ae35U, stride);
}

// The block loads a sample that it can sort, with all of a thread's reads in flight at once. With
// `fold`, it keeps only each thread's best. Returns the number of items.
template <typename Item>
__device__ __forceinline__ std::uint32_t LoadSample(const Runs& runs, std::uint32_t run,
                                                    std::uint32_t stride, std::uint32_t count,
                                                    bool fold, Item* items) {
  const auto each_own = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < kItemsPerThread<Item>; ++j) {
      if (j * blockDim.x >= count) break;
      if (j * blockDim.x + threadIdx.x < count) visit(j, j * blockDim.x + threadIdx.x);
    }
  };
  std::uint32_t indices[kItemsPerThread<Item>] = {};
  each_own([&](int j, std::uint32_t i) { indices[j] = SampleIndex(runs, run, i, stride); });
  const std::uint64_t offset = OffsetOf(runs, run, runs.n);
  Item own[kItemsPerThread<Item>] = {};
  VisitRuns<Item>(runs, [&]<typename T>(T) {
    const T* start = static_cast<const T*>(runs.data) + offset;
    T elements[kItemsPerThread<Item>] = {};
#pragma unroll
    for (int j = 0; j < kItemsPerThread<Item>; ++j) {
      if (j * blockDim.x + threadIdx.x < count) elements[j] = start[indices[j] * runs.inner];
    }
    each_own([&](int j, std::uint32_t) {
      own[j] = MakeItem(elements[j], indices[j] << runs.index_shift, runs.flip);
    });
  });
  if (!fold) {
    each_own([&](int j, std::uint32_t i) { items[i] = own[j]; });
    return count;
  }
  each_own([&](int j, std::uint32_t) { own[0] = own[j] < own[0] ? own[j] : own[0]; });
  if (threadIdx.x < count) items[threadIdx.x] = own[0];
  return min(count, blockDim.x);
}

// The element of an item. Most real ones follow from their key, which saves a scattered read.
template <typename T>
__device__ __forceinline__ T ElementOf(ItemOf<T> item, std::uint64_t flip, const T* stored) {
  if constexpr (!kIsComplex<T>) {
    using Key = RankKeyOf<T>;
    constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
    const auto key = static_cast<Key>(static_cast<Key>(item >> 32) ^ flip);
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(std::is_signed_v<T> ? key ^ kSign : key);
    } else if (key != kSign && key != static_cast<Key>(~Key{0})) {
      return BitCast<T>(static_cast<Key>(key > kSign ? key - kSign : (kSign - key) | kSign));
    }
  }
  return *stored;
}

// The block writes `count` sorted items as the winners from rank `first` on. With `by_index`, the
// items have lost their keys.
template <typename Item>
__device__ __forceinline__ void WriteWinners(const Runs& runs, std::uint64_t run,
                                             const Winners& winners, std::uint32_t first,
                                             std::uint32_t count, const Item* items) {
  if (winners.splitters != nullptr) {
    Item* splitters = static_cast<Item*>(winners.splitters) + run * (winners.k / winners.ranks);
    for (std::uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      if ((first + i + 1) % winners.ranks == 0) splitters[(first + i) / winners.ranks] = items[i];
    }
    return;
  }
  const std::uint64_t from = OffsetOf(runs, run, runs.n), to = OffsetOf(runs, run, winners.k);
  VisitRuns<Item>(runs, [&]<typename T>(T) {
    if constexpr (!std::is_same_v<T, Stored<Item>>) {
#pragma unroll 1
      for (std::uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
        const std::uint32_t index = static_cast<std::uint32_t>(items[i]) >> runs.index_shift;
        const T* stored = static_cast<const T*>(runs.data) + from + index * runs.inner;
        const std::uint64_t place = to + (first + i) * runs.inner;
        winners.indices[place] = index;
        static_cast<T*>(winners.values)[place] =
            winners.by_index ? *stored : ElementOf(items[i], runs.flip, stored);
      }
    }
  });
}

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_ITEMS_CUH_
