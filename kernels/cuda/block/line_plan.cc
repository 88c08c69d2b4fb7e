#include "kernels/cuda/block/line_plan.h"

#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/block/task_builder.h"
#include "kernels/formulas/roots.h"

namespace spectrad::cuda::block {
namespace {

using Digit = LineLayout::Digit;
using Positions = std::vector<std::uint16_t>;

// Gathers tables into one upload.
class Tables {
 public:
  // Upload() will point `pointer` at the device's copy of the table.
  template <typename T, typename Pointee>
  void Add(const std::vector<T>& table, Pointee*& pointer) {
    const std::size_t start = bytes_.size();
    bytes_.resize(start + RoundUpSize(table.size() * sizeof(T), 128));
    std::memcpy(bytes_.data() + start, table.data(), table.size() * sizeof(T));
    setters_.emplace_back(
        [&pointer, start](std::byte* base) { pointer = reinterpret_cast<Pointee*>(base + start); });
  }

  absl::StatusOr<std::shared_ptr<std::byte>> Upload(Gpu& gpu) const {
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> copy, gpu.CopyOf(bytes_));
    for (const auto& set : setters_) set(copy.get());
    return copy;
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<std::function<void(std::byte*)>> setters_;
};

// The positions of all numbers that have these digits, in order. The first digit is the slowest.
Positions PositionsOf(absl::Span<const Digit> digits) {
  Positions positions = {0};
  for (const Digit& digit : digits) {
    Positions longer;
    longer.reserve(positions.size() * digit.radix);
    for (const int position : positions) {
      for (int i = 0; i < digit.radix; ++i) longer.push_back(position + i * digit.stride);
    }
    positions = std::move(longer);
  }
  return positions;
}

// The numbers of the digits in the order in which they count after the passes: the opposite one
// within each axis.
std::vector<int> DigitsOfBins(const LineLayout& layout) {
  std::vector<int> numbers(layout.digits.size());
  std::iota(numbers.rbegin(), numbers.rend(), 0);
  std::ranges::stable_sort(numbers, {}, [&](int number) { return layout.digits[number].axis; });
  return numbers;
}

// A fragment is a butterfly of the slowest digit, unless that would be too large or waste the
// thread.
PointOrder OrderFor(const LineLayout& layout, const Digit& slowest, int pass) {
  const int points = layout.padded_points;
  if (slowest.radix <= kHeld && (slowest.radix >= 5 || slowest.radix == points)) {
    return {
        {.stride = slowest.stride, .points = points}, points / slowest.radix, slowest.radix, pass};
  }
  const int fragments = std::min(points, FullTeam(layout));
  return {{.points = points}, fragments, static_cast<int>(CeilDiv(points, fragments))};
}

// An order for butterflies that start at these positions, in which neighbours use different banks.
std::vector<int> OrderByBanks(const Positions& starts, int banks) {
  std::vector<std::vector<int>> by_bank(banks);
  for (int j = 0; j < starts.size(); ++j) by_bank[starts[j] % banks].push_back(j);
  std::vector<int> order;
  for (int turn = 0; order.size() < starts.size(); ++turn) {
    for (const std::vector<int>& bank : by_bank) {
      if (turn < bank.size()) order.push_back(bank[turn]);
    }
  }
  return order;
}

template <typename Real>
std::vector<RootPowers<Real>> PrimeRoots(int radix) {
  const Roots<Real> roots(radix, false);
  std::vector<RootPowers<Real>> table;
  for (int first = 0; first <= radix / 2; first += kPrimePairs) {
    for (int term = 1; term <= radix / 2; ++term) {
      RootPowers<Real>& entry = table.emplace_back();
      for (int i = 0; i < kPrimePairs; ++i) entry.of[i] = roots[(first + i) * term % radix];
    }
  }
  return table;
}

// With `as_fragments`, the butterflies are in the order of the points before the passes.
template <typename Real>
void AddPass(const LineLayout& layout, int number, bool as_fragments, Butterflies& pass,
             Tables& tables) {
  const Digit digit = layout.digits[number];
  auto others = layout.digits;
  others.erase(others.begin() + number);
  // The numbers that the later digits make: those of this axis, and those of later axes.
  int low = 1, inner = 1;
  for (int i = number; i < others.size(); ++i) {
    (others[i].axis == digit.axis ? low : inner) *= others[i].radix;
  }
  const Positions starts = PositionsOf(others);
  std::vector<int> order(starts.size());
  std::iota(order.begin(), order.end(), 0);
  if (!as_fragments) order = OrderByBanks(starts, 128 / sizeof(Complex<Real>));
  pass.radix = digit.radix;
  pass.stride = digit.stride;
  Positions offsets;
  for (const int j : order) offsets.push_back(starts[j]);
  tables.Add(offsets, pass.offsets);
  if (digit.radix > kHeld) {
    tables.Add(PrimeRoots<Real>(digit.radix), pass.roots);
  } else if (low > 1) {
    const int n = digit.radix * low;
    const Roots<Real> roots(n, false);
    std::vector<RootPowers<Real>> powers(order.size());
    for (int i = 0; i < order.size(); ++i) {
      for (int log = 0; log < 4; ++log)
        powers[i].of[log] = roots[(order[i] / inner % low << log) % n];
    }
    pass.rotates = true;
    tables.Add(powers, pass.roots);
  }
}

// The conjugate chirp at both signs of time, with the scale of the convolution.
template <typename Real>
std::vector<Complex<Real>> ChirpKernel(const std::vector<std::byte>& chirp, int padded) {
  const auto* values = reinterpret_cast<const Complex<Real>*>(chirp.data());
  std::vector<Complex<Real>> kernel(padded);
  for (int k = 0; k < chirp.size() / sizeof(Complex<Real>); ++k) {
    kernel[k] = kernel[(padded - k) % padded] = {values[k].re / padded, -values[k].im / padded};
  }
  return kernel;
}

template <typename Real>
void AddTables(LinePlan& plan, Tables& tables) {
  const LineLayout& layout = plan.layout;
  // The passes of different axes can run in any order. That of the bins' slowest digit goes last,
  // unless it is the first, so that the Moves at both ends can each take a pass along.
  const int count = layout.digits.size();
  const std::vector<int> of_bins = DigitsOfBins(layout);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  const int slowest = count > 0 ? of_bins[0] : 0;
  if (slowest > 0) std::rotate(order.begin() + slowest, order.begin() + slowest + 1, order.end());
  plan.passes.resize(count);
  for (int i = 0; i < count; ++i) AddPass<Real>(layout, order[i], i == 0, plan.passes[i], tables);

  std::vector<Digit> digits(count);
  for (int i = 0; i < count; ++i) digits[i] = layout.digits[of_bins[i]];
  const Positions before = PositionsOf(layout.digits);
  Positions bins = PositionsOf(digits);
  const Digit none = {0, 1, 1};
  plan.before = OrderFor(layout, count > 0 ? layout.digits[0] : none, 0);
  plan.after =
      OrderFor(layout, count > 0 ? digits[0] : none, slowest > 0 || count == 1 ? count - 1 : -1);
  tables.Add(before, plan.before.slots.positions);
  tables.Add(bins, plan.after.slots.positions);
  if (layout.uses_chirp()) {
    bins.assign(before.begin(), before.begin() + layout.points);
    const std::vector<std::byte> chirp = Chirp(layout.points, layout.key.double_precision);
    tables.Add(chirp, plan.chirp);
    tables.Add(ChirpKernel<Real>(chirp, layout.padded_points), plan.chirp_spectrum);
  }
  bins.push_back(layout.span);
  tables.Add(bins, plan.bins);
  if (!layout.halves()) return;
  const int n = 2 * layout.points;
  Positions halves(2 * before.size());
  for (int k = 0; k < halves.size(); ++k) halves[k] = 2 * before[k / 2] + k % 2;
  const Slots& whole = plan.before.slots;
  plan.halves = {{.halves = true, .stride = 2 * whole.stride, .points = 2 * whole.points},
                 2 * plan.before.fragments,
                 plan.before.held};
  tables.Add(halves, plan.halves.slots.positions);
  const Roots<Real> roots(n, false);
  std::vector<Complex<Real>> real_roots(n / 2 + 1);
  for (int k = 0; k < real_roots.size(); ++k) {
    // RealBins takes one root for two bins, so these must be exact mirror images.
    const Complex<Real> root = roots[std::min(k, n / 2 - k)];
    real_roots[k] = {4 * k > n ? -root.re : root.re, root.im};
  }
  tables.Add(real_roots, plan.real_roots);
}

}  // namespace

absl::StatusOr<LinePlan> LinePlan::Create(Gpu& gpu, const LineLayout& layout) {
  LinePlan plan = {layout};
  Tables tables;
  VisitPrecision(layout.key.real_dtype(),
                 [&]<typename Real>(Real) { AddTables<Real>(plan, tables); });
  ABSL_ASSIGN_OR_RETURN(plan.tables, tables.Upload(gpu));
  if (layout.uses_chirp()) {
    TaskBuilder task(gpu, plan, {});
    task.TransformChirpKernel();
    ABSL_RETURN_IF_ERROR(task.Launch(gpu.table_stream()));
    ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(gpu.table_stream()), "planning"));
  }
  return plan;
}

// Every request reserves this much, so it must not be far too high.
std::int64_t LinePlan::BytesFor(const LineLayout& layout) {
  const std::int64_t n = layout.padded_points, complex = layout.key.complex_bytes();
  std::int64_t bytes = (layout.halves() ? 5 : 3) * n * sizeof(std::uint16_t);
  if (layout.halves()) bytes += (layout.points + 1) * complex;
  if (layout.uses_chirp()) bytes += (layout.points + n) * complex;
  for (const Digit& digit : layout.digits) {
    const std::int64_t half = digit.radix / 2, count = n / digit.radix;
    const std::int64_t roots = digit.radix > kHeld ? (half / kPrimePairs + 1) * half : count;
    bytes += count * sizeof(std::uint16_t) + roots * 4 * complex;
  }
  // Each table starts on a line of the cache.
  return bytes + (7 + 2 * layout.digits.size()) * 128;
}

std::vector<std::byte> Chirp(std::int64_t n, bool double_precision) {
  return VisitPrecision(double_precision ? Dtype::kFloat64 : Dtype::kFloat32,
                        [&]<typename Real>(Real) {
                          const Roots<Real> roots(2 * n, false);
                          std::vector<std::byte> chirp(n * sizeof(Complex<Real>));
                          for (std::int64_t k = 0, square = 0; k < n; ++k) {
                            reinterpret_cast<Complex<Real>*>(chirp.data())[k] = roots[square];
                            square += 2 * k + 1;
                            if (square >= 2 * n) square -= 2 * n;
                          }
                          return chirp;
                        });
}

}  // namespace spectrad::cuda::block
