#include "client/cli/formats/text/pace.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace spectrad::cli {
namespace {

// Of a step. Rounded times differ by less, and a missing sample by more.
constexpr double kOddStep = 0.4;
// Odd steps are rare if there is at most one in this many.
constexpr std::int64_t kRare = 20;

// The farthest that the running sum of `steps` strays from a straight line.
double StrayOf(const std::vector<double>& steps, double mean) {
  double stray = 0;
  for (double sum = 0; const double step : steps)
    stray = std::max(stray, std::abs(sum += step - mean));
  return stray;
}

double SlopeOf(const std::vector<double>& values) {
  const double count = values.size();
  double moment = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    moment += (i - (count - 1) / 2) * (values[i] - values[0]);
  }
  return 12 * moment / (count * (count * count - 1));
}

double MedianOf(std::vector<double> values) {
  std::ranges::nth_element(values, values.begin() + values.size() / 2);
  return values[values.size() / 2];
}

// The rows at which a coarse clock moves on. None, unless it holds each value about as long.
std::vector<std::int64_t> TicksOf(const std::vector<double>& values) {
  std::vector<std::int64_t> ticks;
  std::int64_t longest = 0;
  for (std::int64_t row = 1, since = 0; row < std::ssize(values); ++row) {
    if (values[row] != values[row - 1]) since = ticks.emplace_back(row);
    longest = std::max(longest, row - since);
  }
  const std::int64_t runs = std::ssize(ticks) - 1;
  if (runs < 1 || 2 * runs > std::ssize(values) || longest * runs > 1.5 * (ticks.back() - ticks[0]))
    return {};
  return ticks;
}

// Sets the members from `one_way` on.
void FindCounting(const std::vector<double>& values, std::vector<double> moves, bool coarse,
                  Pace& pace) {
  const std::int64_t steps = std::ssize(moves);
  pace.whole = std::ranges::all_of(values, [](double x) { return x == std::floor(x); });
  if (std::erase(moves, 0) == steps) return;
  const double unit = MedianOf(moves);
  const auto [least, most] = std::ranges::minmax(values);
  const double range = (most - least) / std::abs(unit);
  const std::int64_t ones = std::ranges::count(moves, unit);
  const std::int64_t skips = std::ranges::count_if(moves, [&](double s) { return s / unit > 1; });
  const std::int64_t backs = std::ranges::count_if(moves, [&](double s) { return s / unit < 0; });
  const auto dips = [&](double step) { return step / unit < 0 && -2 * step / unit <= range; };
  pace.restarts = backs > 0;
  pace.one_way = 4 * backs <= std::ssize(moves) && std::ranges::none_of(moves, dips);
  pace.counts =
      pace.whole && pace.one_way && 8 * skips <= ones &&
      (coarse ? range >= 2 : 5 * ones >= 2 * steps && range >= std::min<double>(7, steps));
  pace.skips = pace.counts && skips > 0;
}

}  // namespace

Pace PaceOf(const std::vector<double>& values) {
  const std::int64_t count = std::ssize(values) - 1;
  std::vector<double> steps(count);
  for (std::int64_t i = 0; i < count; ++i) steps[i] = values[i + 1] - values[i];
  const auto [smallest, largest] = std::ranges::minmax(steps);
  const double span = values.back() - values.front();
  const double median = MedianOf(steps);
  const std::vector<std::int64_t> ticks = TicksOf(values);
  Pace pace = {.step = span / count};
  FindCounting(values, steps, /*coarse=*/!ticks.empty(), pace);
  pace.oddest =
      1 +
      std::ranges::max_element(steps, {}, [&](double step) { return std::abs(step - pace.step); }) -
      steps.begin();
  if (!std::isnormal(pace.step) || span < 0 || -smallest > largest) return pace;

  std::vector<double> usual = steps;
  std::erase_if(usual, [&](double step) { return !(std::abs(step - median) < kOddStep * median); });
  const std::int64_t odd = count - std::ssize(usual);
  double usual_span = 0;
  for (const double step : usual) usual_span += step;
  const double stray = StrayOf(steps, pace.step);
  // Clocks are set back a little now and then.
  pace.rises = kRare * std::ranges::count_if(steps, [](double step) { return step < 0; }) <= count;
  pace.steady = pace.rises && (kRare * stray <= span || 10 * odd <= count);

  if (std::max(largest - pace.step, pace.step - smallest) < kOddStep * pace.step &&
      stray < 2 * kOddStep * pace.step) {
    pace.kind = Pace::kEven;
    pace.error = 2 * stray / span;
  } else if (kRare * odd <= count && (odd <= 2 || stray > 1.05 * median)) {
    const double step = usual_span / usual.size();
    const double drift = StrayOf(usual, step);
    if (drift > step + usual_span / 100 || (odd > 2 && usual_span < 0.8 * span)) return pace;
    pace.kind = Pace::kMostlyEven;
    pace.step = step;
    pace.error = std::min(2 * drift / usual_span, 1e-4);
  } else if (count >= kRare && (4 * largest <= span || !ticks.empty()) &&
             stray <= std::max(1.25 * largest, span / 200)) {
    pace.kind = Pace::kEvenOnAverage;
    pace.step = SlopeOf(values);
    pace.error = std::min(0.5 / count + std::pow(largest / span, 2), 3e-3);
    if (!ticks.empty() && ticks.size() < 100) {
      // A line through so few stairs is too flat.
      pace.step = (values[ticks.back()] - values[ticks[0]]) / (ticks.back() - ticks[0]);
      pace.error = 0.5 / count;
    }
  }
  return pace;
}

std::optional<double> EpochUnit(double time) {
  for (const double unit : {1.0, 1e-3, 1e-6, 1e-9}) {
    if (time * unit > 1e9 && time * unit < 2e9) return unit;
  }
  return std::nullopt;
}

double RoundRate(double rate, double error) {
  for (int digits = 0; digits < 15; ++digits) {
    double rounded = 0;
    if (absl::SimpleAtod(absl::StrFormat("%.*e", digits, rate), &rounded) &&
        std::abs(rounded - rate) <= std::max(error, 1e-13) * rate) {
      return rounded;
    }
  }
  return rate;
}

}  // namespace spectrad::cli
