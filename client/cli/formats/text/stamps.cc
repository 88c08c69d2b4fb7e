#include <algorithm>
#include <cmath>
#include <utility>

#include "client/cli/formats/recording.h"
#include "client/cli/formats/text/heading.h"
#include "client/cli/formats/text/pace.h"
#include "client/cli/formats/text/table.h"

namespace spectrad::cli {
namespace {

constexpr double kDaySeconds = 86400;

void FindCompactDates(Column& column) {
  if (column.stamps || !std::ranges::is_sorted(column.values)) return;
  std::vector<Date> dates;
  for (const double value : column.values) {
    if (value < 1800e4 || value > 2200e4 || value != std::floor(value)) return;
    const int digits = static_cast<int>(value);
    const double day = DayNumber(digits / 10000, digits / 100 % 100, digits % 100);
    if (std::isnan(day)) return;
    dates.push_back({day, day, day});
  }
  if (ReadTimeHeading(column.name).unit) return;
  column.dates = std::move(dates);
  column.stamps = true;
  std::ranges::fill(column.values, 0);
}

}  // namespace

void GatherDates(std::vector<Column>& columns) {
  for (Column& column : columns) FindCompactDates(column);
  const auto days = std::ranges::find_if(
      columns, [](const Column& column) { return column.stamps && !column.clocks; });
  const auto clock = std::ranges::find_if(
      columns, [](const Column& column) { return column.clocks && column.dates.empty(); });
  if (days == columns.end() || clock == columns.end()) return;
  clock->dates = std::move(days->dates);
  clock->fault.Update(days->fault);
  columns.erase(days);
}

absl::Status CountSeconds(Column& column, bool minutes) {
  std::vector<double>& values = column.values;
  if (column.dates.size() != values.size()) {
    const double period = minutes || std::ranges::max(values) < 3600 ? 3600 : kDaySeconds;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (minutes) values[i] /= 60;
      if (i > 0)
        values[i] += period * std::max(0.0, std::round((values[i - 1] - values[i]) / period));
    }
    return absl::OkStatus();
  }
  // The order that makes the dates even, or else the one that spans least.
  std::vector<double> best;
  bool best_even = false;
  for (std::size_t order = 0; order < Date().size(); ++order) {
    std::vector<double> times;
    for (std::size_t i = 0; i < values.size() && !std::isnan(column.dates[i][order]); ++i) {
      times.push_back((column.dates[i][order] - column.dates[0][order]) * kDaySeconds + values[i]);
    }
    if (times.size() < values.size()) continue;
    const bool even = PaceOf(times).kind == Pace::kEven;
    // Two times are even in any order, but a short step over midnight is no chance.
    if (even && best_even && times != best &&
        std::min(times[1] - times[0], best[1] - best[0]) >= kDaySeconds) {
      best.clear();
      break;
    }
    if (best.empty() || even > best_even ||
        (even == best_even &&
         std::abs(times.back() - times[0]) < std::abs(best.back() - best[0]))) {
      best = std::move(times);
      best_even = even;
    }
  }
  if (best.empty()) {
    return Unreadable("the order of day, month and year in column ", column.number,
                      " is not known: write the dates as in 2024-01-31, or give --rate");
  }
  values = std::move(best);
  return absl::OkStatus();
}

}  // namespace spectrad::cli
