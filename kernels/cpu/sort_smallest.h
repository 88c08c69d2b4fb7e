#ifndef SPECTRAD_KERNELS_CPU_SORT_SMALLEST_H_
#define SPECTRAD_KERNELS_CPU_SORT_SMALLEST_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "kernels/cpu/workers.h"

namespace spectrad::cpu {

// Leaves the `wanted` smallest of `count` distinct integers at the front, in order, and drops the
// rest. `spare` has room for `count`. Returns false if the work has stopped.
//
// A radix sort from the top, whose digit is the place within the range of what is left to sort. On
// evenly spread items one pass nearly finishes, and bins beyond `wanted` are never sorted.
template <typename Item>
bool SortSmallest(Item* items, Item* spare, std::uint32_t count, std::uint32_t wanted,
                  Workers& workers) {
  constexpr std::uint32_t kFew = 16;
  constexpr int kMaxBits = 11;
  if (count > kFew) {
    Item low = items[0];
    Item high = items[0];
    const bool copied = workers.ForEach(count, [&](std::int64_t i) {
      spare[i] = items[i];
      low = std::min(low, items[i]);
      high = std::max(high, items[i]);
    });
    if (!copied) return false;
    const auto top = static_cast<std::uint64_t>((high - low) >> 32);
    const int span_bits = top != 0 ? 32 + std::bit_width(top)
                                   : std::bit_width(static_cast<std::uint32_t>(high - low));
    const int bits = std::min<int>(kMaxBits, std::bit_width(count));
    const int shift = std::max(0, span_bits - bits);
    const auto bin_of = [low, shift](Item item) {
      return static_cast<std::uint32_t>((item - low) >> shift);
    };

    // Counts, then starts, then ends.
    std::array<std::uint32_t, (1 << kMaxBits) + 1> bins;
    std::fill_n(bins.begin(), bin_of(high) + 1, 0);
    if (!workers.ForEach(count, [&](std::int64_t i) { ++bins[bin_of(spare[i])]; })) return false;
    std::uint32_t used = 0;
    std::uint32_t kept = 0;
    std::uint32_t largest = 0;
    for (; kept < wanted; ++used) {
      largest = std::max(largest, bins[used]);
      kept += std::exchange(bins[used], kept);
    }
    // The items of all later bins go to one place just behind those kept, which saves a branch.
    bins[used] = kept;
    const bool moved = workers.ForEach(count, [&](std::int64_t i) {
      const std::uint32_t bin = std::min(bin_of(spare[i]), used);
      items[bins[bin]] = spare[i];
      bins[bin] += bin < used;
    });
    if (!moved) return false;
    for (std::uint32_t bin = 0, start = 0; largest > kFew && bin < used; start = bins[bin++]) {
      const std::uint32_t size = bins[bin] - start;
      if (size <= kFew) continue;
      if (count > Workers::kStep && !workers.Proceed()) return false;
      if (!SortSmallest(items + start, spare, size, std::min(size, wanted - start), workers)) {
        return false;
      }
      if (bin + 1 == used) kept = wanted;
    }
    count = kept;
  }
  return workers.ForEach(count, [&](std::int64_t i) {
    const Item item = items[i];
    std::int64_t place = i;
    for (; place > 0 && item < items[place - 1]; --place) items[place] = items[place - 1];
    items[place] = item;
  });
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_SORT_SMALLEST_H_
