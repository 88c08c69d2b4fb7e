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

std::vector<std::string> WordsOf(std::string_view heading) {
  std::string spaced;
  for (char before = ' '; const char c : Printable(heading, 100)) {
    if (absl::ascii_isupper(c) && absl::ascii_islower(before) && spaced.size() > 2) spaced += ' ';
    spaced += absl::ascii_tolower(c);
    before = c;
  }
  return absl::StrSplit(spaced, absl::ByAnyChar(" _-/()[]{},.:%"), absl::SkipEmpty());
}

bool Among(std::string_view word, std::string_view list) {
  const std::vector<std::string_view> words = absl::StrSplit(list, ' ');
  return std::ranges::find(words, word) != words.end();
}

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

Role RoleOf(const Column& column, const Pace& pace, bool first) {
  if (column.stamps) return Role::kTime;
  const std::vector<std::string> words = WordsOf(column.name);
  const bool telling = first && pace.rising && column.values.size() >= kLeastTelling;
  const bool counts =
      std::ranges::all_of(column.values, [](double x) { return x == std::floor(x); }) &&
      pace.rising && pace.step < 1.5;
  if (words.empty() && !SecondsIn(column.unit)) {
    return !telling ? Role::kSamples : counts ? Role::kIndex : Role::kTime;
  }
  const bool timed = SecondsIn(column.unit) || SecondsIn(words.back());
  const bool named = std::ranges::any_of(words, IsTimeWord);
  // "Time" is never a channel, but "Rise time" may be, and "T" is often a temperature.
  if (named && (pace.rising || (IsTimeWord(words[0]) && (timed || words.size() == 1)))) {
    return Role::kTime;
  }
  if (!pace.rising) return Role::kSamples;
  if (first && timed && !(words.size() > 1 && Among(words[words.size() - 2], "m mm rad deg"))) {
    return Role::kTime;
  }
  if (words.empty()) return Role::kSamples;
  if (words[0] == "t" && (timed || (words.size() == 1 && column.unit.empty()))) return Role::kTime;
  const bool index_name =
      Among(words[0], "index idx sample samples n no nr number # id point row") ||
      column.unit == "Sequence";
  return index_name && counts ? Role::kIndex : Role::kSamples;
}

std::string Describe(const Column& column) {
  return absl::StrCat("column ", column.number,
                      column.name.empty() ? "" : " (" + Quoted(column.name) + ")");
}

absl::Status CheckEven(const Column& column, const Pace& pace, const Columns& table) {
  if (pace.even) return absl::OkStatus();
  return Unreadable("line ", table.lines[pace.oddest], ", ", Describe(column), ": it steps by ",
                    column.values[pace.oddest] - column.values[pace.oddest - 1], " here and by ",
                    pace.step,
                    " on average, but it must rise by even steps; give --rate to take them "
                    "as they are",
                    column.name.empty() ? ", or add headings if the column is not time" : "");
}

absl::StatusOr<double> UnitOf(const Column& column) {
  if (column.stamps) return 1;
  const std::vector<std::string> words = WordsOf(column.name);
  if (const std::optional<double> unit = SecondsIn(column.unit)) return *unit;
  for (const std::string& word : words) {
    if (const std::optional<double> unit = SecondsIn(word)) return *unit;
  }
  // These may be milliseconds since 1970, or a spreadsheet's days since 1900.
  const double first = column.values[0];
  const bool doubtful = first > 1e11 || (first > 30000 && first < 60000);
  const bool counted = !words.empty() && Among(words.back(), "samples ticks counts frames steps");
  if (doubtful || counted || !column.unit.empty() ||
      column.name.find_first_of("([") != std::string::npos) {
    return Unreadable("the unit of time in ", Describe(column),
                      " is not known: head it as in \"time (ms)\", or give --rate");
  }
  return 1;
}

}  // namespace

std::optional<double> SecondsIn(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 8> kUnits = {{
      {"s sec secs second seconds sek sekunden", 1},
      {"ms msec millis millisecond milliseconds", 1e-3},
      {"us usec \u00b5s \u03bcs micros microsecond microseconds", 1e-6},
      {"ns nsec nanos nanosecond nanoseconds", 1e-9},
      {"ps picoseconds", 1e-12},
      {"min minute minutes", 60},
      {"h hr hour hours", 3600},
      {"day days", 86400},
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
  std::vector<Column> channels;
  // One usable column of time is enough: a date may stand beside a time of day.
  absl::Status time_fault;
  bool timed = false;
  for (Column& column : table.columns) {
    const Pace pace = PaceOf(column.values);
    const Role role = RoleOf(column, pace, channels.empty() && !timed && table.columns.size() > 1);
    if (role == Role::kSamples) {
      channels.push_back(std::move(column));
      continue;
    }
    if (column.name.empty() && !column.stamps && (role == Role::kTime || !headed)) {
      note = absl::StrCat(Describe(column), " has no heading and rises, so it is taken as ",
                          role == Role::kIndex ? "the sample's number" : "time in seconds");
    }
    if (knows_rate || timed) continue;
    const absl::Status even = CheckEven(column, pace, table);
    const absl::StatusOr<double> unit = role == Role::kTime ? UnitOf(column) : 1;
    time_fault.Update(even);
    time_fault.Update(unit.status());
    if (role == Role::kIndex || !even.ok() || !unit.ok()) continue;
    const double rate = 1 / (pace.step * *unit);
    if (!std::isnormal(rate)) return Unreadable(Describe(column), " gives no usable rate");
    table.rate = RoundRate(rate, 2 * pace.stray / (table.lines.size() - 1));
    timed = true;
  }
  if (!timed) {
    ABSL_RETURN_IF_ERROR(time_fault);
  }
  if (channels.empty()) return Unreadable("it has a column of time, but none of samples");
  table.columns = std::move(channels);
  return note;
}

}  // namespace spectrad::cli
