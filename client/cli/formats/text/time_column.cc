#include "client/cli/formats/text/time_column.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {
namespace {

// Fewer values than this may rise by chance.
constexpr std::size_t kLeastTelling = 8;
// Of a step. Rounded times stray by less, and a missing sample by more.
constexpr double kMostStray = 0.4;

constexpr double kDaySeconds = 86400;

bool IsTimeWord(std::string_view word) {
  return Among(word,
               "time times timestamp date datetime elapsed epoch zeit temps tiempo tempo tijd");
}

// The steps of a column.
struct Pace {
  double step = 0;
  // The farthest that a value lies from the line through the ends, in steps.
  double stray = 0;
  // The value that follows the most unusual step.
  std::size_t oddest = 1;
  bool even = false;
  // All but a few steps go up.
  bool rising = false;
};

Pace PaceOf(const std::vector<double>& values) {
  Pace pace;
  const std::size_t steps = values.size() - 1;
  pace.step = (values.back() - values.front()) / steps;
  double worst = 0;
  std::size_t rises = 0;
  for (std::size_t i = 1; i <= steps; ++i) {
    const double step = values[i] - values[i - 1];
    rises += step > 0;
    if (std::abs(step - pace.step) > worst) {
      worst = std::abs(step - pace.step);
      pace.oddest = i;
    }
    pace.stray = std::max(pace.stray, std::abs((values[i] - values[0]) / pace.step - i));
  }
  pace.even = std::isnormal(pace.step) && pace.step > 0 && worst < kMostStray * pace.step &&
              pace.stray < 2 * kMostStray;
  pace.rising = 10 * rises >= 9 * steps;
  return pace;
}

enum class Role { kSamples, kIndex, kTime };

Role RoleOf(const Column& column, const Pace& pace, bool first, bool headed) {
  if (column.stamps) return Role::kTime;
  // pandas calls a column without a heading so when it saves the table again.
  const bool unnamed = column.name.starts_with("Unnamed: 0");
  const std::vector<std::string> words = WordsOf(unnamed ? "" : column.name);
  const bool telling = first && pace.rising && column.values.size() >= kLeastTelling;
  const bool whole =
      std::ranges::all_of(column.values, [](double x) { return x == std::floor(x); });
  const bool counts = whole && pace.rising && pace.step < 1.5;
  if (words.empty() && !SecondsIn(column.unit)) {
    if ((unnamed && whole) || (first && headed && counts)) return Role::kIndex;
    return !telling ? Role::kSamples : counts ? Role::kIndex : Role::kTime;
  }
  const bool timed = SecondsIn(column.unit) || SecondsIn(words.back());
  const bool named = std::ranges::any_of(words, IsTimeWord);
  // "Time" is never a channel, but "Rise time" may be, and "T" is often a temperature.
  if (named && (pace.rising || (IsTimeWord(words[0]) && (timed || words.size() == 1)))) {
    return Role::kTime;
  }
  if (!pace.rising) return Role::kSamples;
  // Further right, a rise in seconds may be a measurement, and "min" a minimum.
  const bool bare_unit = words.size() == 1 && words[0].size() > 1 && words[0] != "min" &&
                         (pace.even || words[0].size() > 3);
  const bool steady = pace.even && column.values.size() >= kLeastTelling;
  if ((first || bare_unit || steady) && timed &&
      !(words.size() > 1 && Among(words[words.size() - 2], "m mm rad deg"))) {
    return Role::kTime;
  }
  if (words.empty()) return Role::kSamples;
  if (words[0] == "t" && (timed || (words.size() == 1 && column.unit.empty()))) return Role::kTime;
  const bool index_name =
      Among(words[0], "index idx sample samples n no nr number # id point row") ||
      column.unit == "Sequence";
  return index_name && counts ? Role::kIndex : Role::kSamples;
}

std::string Describe(const Column& column, const Columns& table) {
  return absl::StrCat(table.sideways ? "line " : "column ", column.number,
                      column.name.empty() ? "" : " (" + Quoted(column.name) + ")");
}

std::string Locate(std::size_t sample, const Column& column, const Columns& table) {
  return absl::StrCat(table.sideways ? "column " : "line ", table.lines[sample], ", ",
                      Describe(column, table));
}

absl::Status CheckEven(const Column& column, const Pace& pace, const Columns& table) {
  if (pace.even) return absl::OkStatus();
  return Unreadable(Locate(pace.oddest, column, table), ": it steps by ",
                    column.values[pace.oddest] - column.values[pace.oddest - 1], " here and by ",
                    pace.step,
                    " on average, but it must rise by even steps; give --rate to take them "
                    "as they are",
                    column.name.empty() ? ", or add headings if the column is not time" : "");
}

bool Mentions(const Column& column, std::string_view list) {
  return std::ranges::any_of(WordsOf(column.name + " " + column.unit),
                             [&](const std::string& word) { return Among(word, list); });
}

// Makes stamps of a column of numbers such as 20240131.
void FindCompactDates(Column& column) {
  if (column.stamps || !Mentions(column, "date datum time timestamp yyyymmdd") ||
      Mentions(column, "s sec seconds ms us ns")) {
    return;
  }
  std::vector<Date> dates;
  for (const double value : column.values) {
    if (value < 1800e4 || value > 2200e4 || value != std::floor(value)) return;
    const int digits = static_cast<int>(value);
    const double day = DayNumber(digits / 10000, digits / 100 % 100, digits % 100);
    if (std::isnan(day)) return;
    dates.push_back({day, day, day});
  }
  column.dates = std::move(dates);
  column.stamps = true;
  std::ranges::fill(column.values, 0);
}

// Gives the dates of a column that has nothing else to a column of times that has none. Dates that
// never change say nothing.
void JoinDates(std::vector<Column>& columns) {
  const auto days = std::ranges::find_if(
      columns, [](const Column& column) { return column.stamps && !column.clocks; });
  if (days == columns.end()) return;
  const auto clock = std::ranges::find_if(
      columns, [](const Column& column) { return column.clocks && column.dates.empty(); });
  const auto same_day = [&](const Date& date) {
    return std::ranges::equal(date, days->dates[0], [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    });
  };
  if (clock != columns.end()) {
    clock->dates = std::move(days->dates);
  } else if (!std::ranges::all_of(days->dates, same_day)) {
    return;
  }
  columns.erase(days);
}

// Makes times of day run on past midnight, and returns a note if their fields are in doubt.
std::string UnwindClock(Column& column, const Columns& table) {
  const bool hours = Mentions(column, "h hh hr hrs hour hours hhmm");
  const bool minutes =
      column.two_fields && !hours && Mentions(column, "s ss sec secs seconds mmss");
  const double period = minutes ? 3600 : kDaySeconds;
  for (std::size_t i = 0; i < column.values.size(); ++i) {
    double& seconds = column.values[i];
    if (minutes) seconds /= 60;
    if (i > 0) seconds += period * std::round((column.values[i - 1] - seconds) / period);
  }
  if (!column.two_fields || hours || minutes) return "";
  return absl::StrCat(Describe(column, table),
                      " is taken as hours and minutes; head it \"time (mm:ss)\" if it is not");
}

// Adds the dates to the times of day, in the order of day, month and year that makes them even, or
// else in the one that spans least.
absl::Status AddDates(Column& column, const Columns& table) {
  std::vector<double> best;
  Pace best_pace;
  std::size_t most_valid = 0;
  for (std::size_t order = 0; order < Date().size(); ++order) {
    std::vector<double> times;
    for (std::size_t i = 0; i < column.dates.size() && !std::isnan(column.dates[i][order]); ++i) {
      times.push_back((column.dates[i][order] - column.dates[0][order]) * kDaySeconds +
                      column.values[i]);
    }
    most_valid = std::max(most_valid, times.size());
    if (times.size() < column.dates.size()) continue;
    const Pace pace = PaceOf(times);
    const bool rivals = pace.even && best_pace.even && times != best;
    // Two times are even in any order, but a short step over midnight is no chance.
    if (rivals && best_pace.step < kDaySeconds) continue;
    if (rivals && pace.step >= kDaySeconds) {
      return Unreadable("the order of day, month and year in ", Describe(column, table),
                        " is not known: write the dates as in 2024-01-31, or give --rate");
    }
    if (best.empty() || pace.even ||
        (!best_pace.even && std::abs(pace.step) < std::abs(best_pace.step))) {
      best = std::move(times);
      best_pace = pace;
    }
  }
  if (best.empty()) {
    return Unreadable(Locate(most_valid, column, table),
                      ": the date cannot be read: write it as in 2024-01-31, or give --rate");
  }
  column.values = std::move(best);
  return absl::OkStatus();
}

// Whether a heading without a known unit leaves room for none but seconds.
bool ImpliesSeconds(const Column& column, const std::vector<std::string>& words) {
  const double first = column.values[0];
  // These may be milliseconds since 1970, or a spreadsheet's days since 1900.
  if (first > 1e11 || (first > 30000 && first < 60000)) return false;
  if (Mentions(column, "date") && (first < 1e8 || first > 1.9e9)) return false;
  if (!column.unit.empty() || column.name.find_first_of("([") != std::string::npos) return false;
  // Any other word after "time" may be a unit.
  return std::all_of(std::ranges::find_if(words, IsTimeWord), words.end(), [](const auto& word) {
    return IsTimeWord(word) || std::ranges::all_of(word, absl::ascii_isdigit) ||
           Among(word,
                 "stamp axis value values point points offset rel relative abs absolute since from "
                 "of start trigger utc gmt local unix posix gps t x");
  });
}

absl::StatusOr<double> UnitOf(const Column& column, const Columns& table) {
  if (column.stamps) return 1;
  const std::vector<std::string> words = WordsOf(column.name);
  if (const std::optional<double> unit = SecondsIn(column.unit)) return *unit;
  std::optional<double> unit;
  // As in "(10 ms)" or "(min.sec)".
  const std::size_t bracket = column.name.find_first_of("([");
  bool compound = bracket != std::string::npos &&
                  column.name.find_first_of("0123456789x*", bracket) == bracket + 1;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::optional<double> named = SecondsIn(words[i]);
    if (!named || (i > 0 && words[i - 1] == "of")) continue;
    compound |= unit && unit != named;
    unit = named;
  }
  if (unit && !compound) return *unit;
  if (!unit && ImpliesSeconds(column, words)) return 1;
  return Unreadable("the unit of time in ", Describe(column, table),
                    " is not known: head it as in \"time (ms)\", or give --rate");
}

}  // namespace

std::vector<std::string> WordsOf(std::string_view heading) {
  std::string spaced;
  // A capital starts a word, unless it follows a single letter, as in "mS".
  int letters = 0;
  for (char before = ' '; const char c : Printable(heading, 100)) {
    if (absl::ascii_isupper(c) && absl::ascii_islower(before) && letters > 1) {
      spaced += ' ';
      letters = 0;
    }
    spaced += absl::ascii_tolower(c);
    letters = absl::ascii_isalpha(c) ? letters + 1 : 0;
    before = c;
  }
  std::vector<std::string> words;
  for (const std::string_view word :
       absl::StrSplit(spaced, absl::ByAnyChar(" _-/()[]{},.:%"), absl::SkipEmpty())) {
    if (!words.empty() && Among(words.back(), "milli micro nano pico femto \u00b5 \u03bc")) {
      words.back() += word;
    } else {
      words.emplace_back(word);
    }
  }
  return words;
}

std::optional<double> SecondsIn(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 9> kUnits = {{
      {"s sec secs second seconds sek sekunden", 1},
      {"ms msec msecs msek millis millisec millisecs millisecond milliseconds millisekunden", 1e-3},
      {"us usec usecs \u00b5s \u03bcs \u00b5sec \u03bcsec micros microsec microsecs microsecond "
       "microseconds",
       1e-6},
      {"ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds", 1e-9},
      {"ps psec psecs picosecond picoseconds", 1e-12},
      {"fs fsec fsecs femtosecond femtoseconds", 1e-15},
      {"min mins minute minutes minuten", 60},
      {"h hr hrs hour hours stunden", 3600},
      {"day days tage", kDaySeconds},
  }};
  const std::vector<std::string> words = WordsOf(unit);
  for (const auto& [names, seconds] : kUnits) {
    if (words.size() == 1 && Among(words[0], names)) return seconds;
  }
  return std::nullopt;
}

bool NamesTime(std::string_view heading) {
  const std::vector<std::string> words = WordsOf(heading);
  return !words.empty() && (IsTimeWord(words[0]) || words[0] == "t");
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

absl::StatusOr<std::string> TakeTimeColumns(Columns& table, bool knows_rate) {
  if (table.lines.size() < 2) return "";
  std::string note;
  const bool headed = !table.columns.back().name.empty();
  for (Column& column : table.columns) FindCompactDates(column);
  JoinDates(table.columns);
  std::vector<Column> channels;
  // One usable column of time is enough.
  absl::Status time_fault;
  bool timed = false;
  std::vector<const Column*> dated;
  for (Column& column : table.columns) {
    if (column.stamps && knows_rate) continue;
    if (column.stamps && column.dates.empty()) {
      const std::string doubt = UnwindClock(column, table);
      if (!timed && !doubt.empty()) note = doubt;
    } else if (column.stamps) {
      const absl::Status added = AddDates(column, table);
      time_fault.Update(added);
      if (!added.ok()) continue;
      dated.push_back(&column);
    }
    const Pace pace = PaceOf(column.values);
    const Role role =
        RoleOf(column, pace, channels.empty() && !timed && table.columns.size() > 1, headed);
    if (role == Role::kSamples) {
      channels.push_back(std::move(column));
      continue;
    }
    const bool unnamed = column.name.empty() || column.name.starts_with("Unnamed: 0");
    if (unnamed && !column.stamps && (role == Role::kTime || !headed)) {
      note = absl::StrCat(Describe(column, table), " has no heading and rises, so it is taken as ",
                          role == Role::kIndex ? "the sample's number" : "time in seconds");
    }
    if (knows_rate || timed) continue;
    const absl::Status even = CheckEven(column, pace, table);
    const absl::StatusOr<double> unit = role == Role::kTime ? UnitOf(column, table) : 1;
    time_fault.Update(even);
    time_fault.Update(unit.status());
    if (role == Role::kIndex || !even.ok() || !unit.ok()) continue;
    const double rate = 1 / (pace.step * *unit);
    if (!std::isnormal(rate)) return Unreadable(Describe(column, table), " gives no usable rate");
    table.rate = RoundRate(rate, 2 * pace.stray / (table.lines.size() - 1));
    timed = true;
  }
  if (!timed) {
    ABSL_RETURN_IF_ERROR(time_fault);
  }
  // Another column of time may run on evenly while the dates leap.
  for (const Column* column : dated) {
    const Pace pace = PaceOf(column->values);
    const double leap = column->values[pace.oddest] - column->values[pace.oddest - 1];
    if (timed && std::abs(leap) > kDaySeconds + 2 / table.rate.value_or(1)) {
      ABSL_RETURN_IF_ERROR(CheckEven(*column, pace, table));
    }
  }
  if (channels.empty()) return Unreadable("it has a column of time, but none of samples");
  table.columns = std::move(channels);
  return note;
}

}  // namespace spectrad::cli
