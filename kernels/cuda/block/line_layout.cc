#include "kernels/cuda/block/line_layout.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <ranges>
#include <utility>

#include "kernels/cuda/block/stages.h"

namespace spectrad::cuda::block {
namespace {

using Radices = absl::InlinedVector<int, 8>;

// Positions in a line have 16 bits, and may count its real halves.
constexpr int kLongestLine = 1 << 15;

// The work on each point, in passes of radix 16. A butterfly costs some instructions whatever its
// size, and the fragment of a Move five times as many. The numbers are from the counts of
// instructions that Nsight Compute gives for the cases of ./dev bench kernels.
double CostOfPass(int radix) {
  return radix > kHeld ? 1 + radix / 12.0 : 0.16 * (1 + std::log2(radix)) + 2.4 / radix;
}
double CostOfMove(int radix) { return 10.0 / std::min(radix, kHeld); }

// Tries every list of falling radices that starts with `given` and has the product n. The two
// largest go to the ends, where Moves take them along.
void FindCheapest(int n, Radices& given, double& least, Radices& best) {
  if (n == 1) {
    double cost = 0;
    for (int i = 0; i < given.size(); ++i)
      cost += CostOfPass(given[i]) + (i < 2 ? CostOfMove(given[i]) : 0);
    if (given.size() == 1) cost += CostOfMove(given[0]);
    if (cost < least) least = cost, best = given;
    return;
  }
  for (int radix = given.empty() ? kHeld : given.back(); radix > 1; --radix) {
    if (n % radix != 0) continue;
    given.push_back(radix);
    FindCheapest(n / radix, given, least, best);
    given.pop_back();
  }
}

// For a length below kLongestLine with no prime factor above kHeld. Each batch asks several times,
// so the answers are kept, with four bits for each radix.
Radices SmallRadicesOf(int n) {
  static std::array<std::atomic<std::uint32_t>, kLongestLine> known;
  Radices radices;
  std::uint32_t packed = known[n].load(std::memory_order_relaxed);
  if (packed == 0) {
    double least = INFINITY;
    Radices given;
    FindCheapest(n, given, least, radices);
    for (const int radix : std::views::reverse(radices)) packed = packed << 4 | (radix - 1);
    known[n].store(packed, std::memory_order_relaxed);
    return radices;
  }
  for (; packed != 0; packed >>= 4) radices.push_back(packed % 16 + 1);
  return radices;
}

// The radices for a length, or nothing if it needs Bluestein's algorithm. One that is too large for
// registers comes last, where it needs no roots.
std::optional<Radices> RadicesOf(int n) {
  int rest = WithoutSmallFactors(n);
  for (const int prime : {11, 13}) {
    while (rest % prime == 0) rest /= prime;
  }
  if (rest > kLargestRadix) return std::nullopt;
  Radices radices = SmallRadicesOf(n / rest);
  if (rest > 1) {
    radices.push_back(rest);
  } else if (radices.size() > 2) {
    std::rotate(radices.begin() + 1, radices.begin() + 2, radices.end());
  }
  return radices;
}

}  // namespace

std::optional<LineLayout> LineLayout::For(const PlanKey& key, int shared_bytes) {
  // Less Task::states_at and what follows it.
  const int room = shared_bytes - 6 * 1024;
  const int most_points = std::min<int>(room / key.complex_bytes(), kLongestLine - 1);
  if (key.points() > 2 * most_points) return std::nullopt;
  LineLayout layout = {key};
  std::array<int, 3> lengths;
  std::ranges::copy(key.lengths, lengths.begin());
  if (layout.halves()) lengths[2] /= 2;
  layout.points = layout.padded_points = lengths[0] * lengths[1] * lengths[2];
  if (layout.points > most_points) return std::nullopt;
  bool needs_spare = false;
  for (int axis = 2; axis >= 0; --axis) {
    std::optional<Radices> radices = RadicesOf(lengths[axis]);
    if (!radices && lengths[axis] != layout.points) return std::nullopt;
    if (!radices) {
      layout.padded_points = ChirpLength(2 * layout.points - 1);
      if (layout.padded_points > most_points) return std::nullopt;
      radices = RadicesOf(layout.padded_points).value_or(Radices{});
    }
    for (int i = radices->size() - 1; i >= 0; --i) {
      const Digit digit = {axis, (*radices)[i], i == 0 ? layout.span | 1 : layout.span};
      layout.digits.insert(layout.digits.begin(), digit);
      layout.span = digit.radix * digit.stride;
      needs_spare |= digit.radix > kHeld;
    }
  }
  // One more for the bin at the Nyquist frequency.
  layout.slots = layout.span + 1 + (needs_spare ? layout.padded_points : 0);
  if (layout.slots > most_points) return std::nullopt;
  return layout;
}

double LineLayout::Cost() const {
  double passes = 0;
  for (const Digit& digit : digits) passes += CostOfPass(digit.radix);
  if (!digits.empty()) passes += CostOfMove(digits.front().radix) + CostOfMove(digits.back().radix);
  if (uses_chirp()) passes = 2 * passes + 2;
  return (passes + halves()) * padded_points / key.points();
}

std::int64_t ChirpLength(std::int64_t n) {
  const int shift = std::max<int>(0, std::bit_width<std::uint64_t>(n - 1) - 4);
  return CeilDiv(n, std::int64_t{1} << shift) << shift;
}

}  // namespace spectrad::cuda::block
