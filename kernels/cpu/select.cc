// An element and its index form an item: one integer that is smaller the higher the element ranks.
// A sample gives a threshold, one vectorised pass keeps the items up to it, and only those are
// sorted. If too many pass, the threshold tightens to the k-th so far; if too few, the pass runs
// again without one.

#include "kernels/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "kernels/cpu/grain.h"
#include "kernels/cpu/sort_smallest.h"
#include "kernels/tensor/rank_key.h"

namespace spectrad::cpu {
namespace {

// The elements that are compared with the threshold at once.
constexpr int kBlock = 64;

struct Sampling {
  explicit Sampling(const Select& select) : capacity(select.n) {
    const auto n = static_cast<double>(select.n);
    const auto k = static_cast<double>(select.k);
    // Balances the size of the sample against the items that pass needlessly.
    const double step = std::floor(std::min(0.6 * std::cbrt(n * n / k), std::sqrt(n / 3)));
    if (step < 4) return;
    const double rank_wanted = std::ceil(k / step + 3 * std::sqrt(k / step) + 1.5);
    const double most_passing = step * (rank_wanted + 3 * std::sqrt(rank_wanted)) + 2 * kBlock;
    if (most_passing > n) return;
    stride = static_cast<std::uint32_t>(step);
    rank = static_cast<std::uint32_t>(rank_wanted);
    capacity = std::max<std::int64_t>(static_cast<std::int64_t>(most_passing), select.n / stride);
  }

  // One element is sampled from each `stride`; with 0, the whole run is sorted.
  std::uint32_t stride = 0;
  // Of the threshold in the sample, from 1.
  std::uint32_t rank = 0;
  // The items that a buffer holds.
  std::int64_t capacity;
};

// Finds the first whole block from `i` on with keys up to `limit`, and returns a bit for each such
// key; 0 if `i` reaches `end`.
template <typename T>
[[gnu::always_inline]] inline std::uint64_t ScanBlocks(const T* elements, std::uint32_t& i,
                                                       std::uint32_t end, RankKeyOf<T> flip,
                                                       RankKeyOf<T> limit) {
  using Key = RankKeyOf<T>;
  for (std::size_t at = i; at < end; at += kBlock) {
    std::array<Key, kBlock> keys;
    Key least = ~Key{0};
    for (int j = 0; j < kBlock; ++j) {
      keys[j] = RankKey(elements[at + j]) ^ flip;
      least = std::min(least, keys[j]);
    }
    if (least > limit) continue;
    std::array<std::uint8_t, kBlock> passes;
    for (int j = 0; j < kBlock; ++j) passes[j] = keys[j] <= limit;
    std::uint64_t bits = 0;
    for (int j = 0; j < kBlock; j += 8) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, &passes[j], 8);
      bits |= (bytes * 0x0102040810204080 >> 56) << j;  // Gathers the low bit of each byte.
    }
    i = at;
    return bits;
  }
  i = end;
  return 0;
}

#ifdef __x86_64__
template <typename T>
[[gnu::target("avx2,fma")]] std::uint64_t ScanBlocksAvx2(const T* elements, std::uint32_t& i,
                                                         std::uint32_t end, RankKeyOf<T> flip,
                                                         RankKeyOf<T> limit) {
  return ScanBlocks(elements, i, end, flip, limit);
}
#endif

template <typename T>
auto* FastestScan() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &ScanBlocksAvx2<T>;
#endif
  return &ScanBlocks<T>;
}

template <typename T>
using ItemOf = std::conditional_t<sizeof(RankKeyOf<T>) == 8, __uint128_t, std::uint64_t>;

// Selects from one run after another, in buffers of its own.
template <typename T>
class Selector {
  using Key = RankKeyOf<T>;
  using Item = ItemOf<T>;

 public:
  Selector(const Select& select, Workers& workers)
      : select_(select),
        workers_(workers),
        sampling_(select),
        flip_(select.smallest ? Key{0} : static_cast<Key>(~Key{0})),
        index_shift_(std::countl_zero(static_cast<std::uint32_t>(select.n - 1) | 1U)),
        memory_(workers.Allocate(2 * sampling_.capacity * sizeof(Item))),
        dense_(select.inner > 1 ? select.n : 0) {}

  void Run(std::int64_t run, const T* source, T* values, std::int64_t* indices) {
    if (items_ == nullptr) return;
    const std::int64_t inner = select_.inner;
    const T* elements = source + run / inner * select_.n * inner + run % inner;
    if (inner > 1) {
      for (std::int64_t i = 0; i < select_.n; ++i) dense_[i] = elements[i * inner];
      elements = dense_.data();
    }
    const std::uint32_t k = select_.k;
    const std::optional<std::uint32_t> count = Candidates(elements);
    if (!count || !Sort(*count, k)) return;
    if (!select_.sorted) {
      const bool by_index = workers_.ForEach(k, [&](std::int64_t i) { items_[i] &= 0xffffffffU; });
      if (!by_index || !Sort(k, k)) return;
    }
    const std::int64_t first = run / inner * k * inner + run % inner;
    workers_.ForEach(k, [&](std::int64_t i) {
      const std::uint32_t index = IndexOf(items_[i]);
      indices[first + i * inner] = index;
      values[first + i * inner] = elements[index];
    });
  }

 private:
  Item ItemAt(const T* elements, std::uint32_t i) const {
    return Item{static_cast<Key>(RankKey(elements[i]) ^ flip_)} << 32 | i << index_shift_;
  }
  std::uint32_t IndexOf(Item item) const {
    return static_cast<std::uint32_t>(item) >> index_shift_;
  }

  // These return false or nothing if the work has stopped.

  bool Sort(std::uint32_t count, std::uint32_t wanted) {
    return SortSmallest(&items_[0], &items_[sampling_.capacity], count, wanted, workers_);
  }

  // Puts items in the buffer, the first k among them, and returns how many.
  std::optional<std::uint32_t> Candidates(const T* elements) {
    if (sampling_.stride == 0) {
      const auto keep = [&](std::uint32_t i) { items_[i] = ItemAt(elements, i); };
      if (!workers_.ForEach(select_.n, keep)) return std::nullopt;
      return select_.n;
    }
    const std::optional<Item> threshold = Threshold(elements);
    if (!threshold) return std::nullopt;
    const std::optional<std::uint32_t> count = Filter(elements, *threshold);
    return count && *count < select_.k ? Filter(elements, ~Item{0}) : count;
  }

  std::optional<Item> Threshold(const T* elements) {
    const std::uint32_t count = select_.n / sampling_.stride;
    const bool sampled = workers_.ForEach(count, [&](std::uint32_t i) {
      random_ = random_ * 6364136223846793005 + 1;
      items_[i] =
          ItemAt(elements, i * sampling_.stride + ((random_ >> 32) * sampling_.stride >> 32));
    });
    if (!sampled || !Sort(count, sampling_.rank)) return std::nullopt;
    return items_[sampling_.rank - 1];
  }

  // Returns how many items are in the buffer.
  std::optional<std::uint32_t> Filter(const T* elements, Item threshold) {
    const std::uint32_t whole_blocks = select_.n / kBlock * kBlock;
    std::uint32_t count = 0;
    const auto offer = [&](std::uint32_t i) {
      items_[count] = ItemAt(elements, i);
      count += items_[count] <= threshold;
    };
    for (std::uint32_t i = 0, step_end = 0; i < whole_blocks;) {
      if (i == step_end) {
        if (i > 0 && !workers_.Proceed()) return std::nullopt;
        step_end = std::min<std::int64_t>(whole_blocks, i + Workers::kStep);
      }
      // Beyond the threshold's own index, an equal key loses.
      const auto key = static_cast<Key>(threshold >> 32);
      const bool beyond = i > IndexOf(threshold);
      if (beyond && key == 0) return count;
      const std::uint32_t end =
          beyond ? step_end : std::min(step_end, (IndexOf(threshold) / kBlock + 1) * kBlock);
      std::uint64_t bits = scan_(elements, i, end, flip_, key - beyond);
      if (bits == 0) continue;
      for (; bits != 0; bits &= bits - 1) offer(i + std::countr_zero(bits));
      i += kBlock;
      if (count + kBlock > sampling_.capacity) {
        if (!Sort(count, select_.k)) return std::nullopt;
        count = select_.k;
        threshold = items_[count - 1];
      }
    }
    for (std::uint32_t i = whole_blocks; i < select_.n; ++i) offer(i);
    return count;
  }

  const Select select_;
  Workers& workers_;
  const Sampling sampling_;
  const Key flip_;
  // Leaves no gap between an item's key and its index, so that equal keys spread over the bins.
  const int index_shift_;
  decltype(FastestScan<T>()) const scan_ = FastestScan<T>();
  // The buffer, and as much again to sort it.
  const AlignedBytes memory_;
  Item* const items_ = reinterpret_cast<Item*>(memory_.get());
  // A copy of a strided run.
  std::vector<T> dense_;
  std::uint64_t random_ = 1;
};

}  // namespace

std::int64_t SelectScratchBytes(const Select& select) {
  const std::int64_t item_bytes =
      VisitDtype(select.dtype, []<typename T>(T) { return sizeof(ItemOf<T>); });
  return 2 * Sampling(select).capacity * item_bytes +
         (select.inner > 1 ? select.n * BytesOf(select.dtype) : 0);
}

void RunSelect(const Select& select, std::int64_t rows, const void* source, void* values,
               std::int64_t* indices, Workers& workers) {
  const auto select_runs = [&](std::int64_t begin, std::int64_t end) {
    VisitDtype(select.dtype, [&]<typename T>(T) {
      Selector<T> selector(select, workers);
      for (std::int64_t run = begin; run < end; ++run) {
        selector.Run(run, static_cast<const T*>(source), static_cast<T*>(values), indices);
      }
    });
  };
  workers.ParallelFor(select.count * rows, GrainFor(select.Cost() / select.count), select_runs);
}

}  // namespace spectrad::cpu
