#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/recording.h"
#include "client/cli/formats/text/heading.h"
#include "client/cli/formats/text/pace.h"
#include "client/cli/formats/text/table.h"

namespace spectrad::cli {
namespace {

// Fewer values than this may rise by chance.
constexpr std::size_t kLeastTelling = 8;
constexpr double kDaySeconds = 86400;

enum class Role {
  kChannel,
  kCount,
  // It rises as time does, but its heading does not say that it is time.
  kRamp,
  kTime,
};

// A column, and what has been found out about it.
struct Survey {
  Column* column;
  // As in: column 2 ("volts").
  std::string title;
  TimeHeading heading;
  Pace pace = {};
  Role role = Role::kChannel;
  // No channel comes before it.
  bool leading = false;
};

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

// Makes stamps of numbers such as 20240131, and moves a column of dates into one of times of day.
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

// Makes the values of a column of stamps run on from day to day. With `minutes`, 12:03 is minutes
// and seconds. Fails if the order of day, month and year cannot be told.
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

// `timed` if an earlier column gives even times.
Role RoleOf(const Survey& survey, bool headed, bool timed) {
  const auto& [column, title, heading, pace, role, leading] = survey;
  if (column->stamps || heading.only_time) return Role::kTime;
  const std::vector<double>& values = column->values;
  const bool telling = values.size() >= kLeastTelling;
  if (pace.rises &&
      (heading.names_time || (heading.hints_time && (leading || (telling && pace.steady))))) {
    return Role::kTime;
  }
  const bool unix_time = pace.rises && EpochUnit(values[0]);
  if (pace.counts && !unix_time && !(pace.rises && std::abs(pace.step - 1) > 0.5) &&
      (telling ||
       (leading && headed && (values[0] == 0 || column->name.empty()) && pace.step == 1))) {
    return Role::kCount;
  }
  if (telling && (pace.steady || pace.counts || unix_time || (pace.rises && leading && !headed))) {
    return Role::kRamp;
  }
  // A table that lacks good times may have poor ones. Unlike a step response, they do not settle.
  if (timed || !pace.one_way || values.size() < 2 * kLeastTelling) return Role::kChannel;
  const double halfway = (values[values.size() / 2] - values[0]) / (values.back() - values[0]);
  if (!pace.restarts && std::abs(halfway - 0.5) < 0.4 && (leading || pace.rises)) {
    return pace.kind == Pace::kUneven ? Role::kCount : Role::kRamp;
  }
  return leading && (pace.whole || pace.restarts) ? Role::kCount : Role::kChannel;
}

// Whether `high` changes just where `low` falls, as minutes do beside seconds.
bool Carries(const std::vector<double>& high, const std::vector<double>& low) {
  for (std::size_t i = 1; i < low.size(); ++i) {
    if ((high[i] != high[i - 1]) != (low[i] < low[i - 1])) return false;
  }
  return low.size() >= kLeastTelling;
}

// Finds the other fields of a time that is spread over several columns.
void FindClockFields(std::vector<Survey>& surveys) {
  bool joined = false;
  for (std::size_t i = surveys.size() - 1; i > 0; --i) {
    Survey& left = surveys[i - 1];
    Survey& right = surveys[i];
    joined = (joined || right.pace.restarts) && std::max(left.role, right.role) != Role::kChannel &&
             Carries(left.column->values, right.column->values);
    if (joined && left.role == Role::kChannel) left.role = Role::kCount;
    if (joined && right.role == Role::kChannel) right.role = Role::kCount;
  }
}

std::vector<Survey> SurveyColumns(Table& table, bool guess) {
  const bool headed = !table.columns.back().name.empty();
  std::vector<Survey> surveys;
  bool leading = true;
  bool timed = false;
  for (Column& column : table.columns) {
    Survey& survey = surveys.emplace_back(Survey{
        &column,
        absl::StrCat(table.WordFor(table.sideways), column.number,
                     column.name.empty() ? "" : " (" + Quoted(column.name) + ")"),
        ReadTimeHeading(column.unit.empty() ? column.name
                                            : absl::StrCat(column.name, " (", column.unit, ")"))});
    const bool finite =
        std::ranges::all_of(column.values, [](double x) { return std::isfinite(x); });
    if (column.values.size() > 1 && column.fault.ok() && finite) {
      const bool minutes =
          column.two_fields && absl::StrContainsIgnoreCase(column.name + column.unit, "m:s");
      if (column.stamps) column.fault = CountSeconds(column, minutes);
      survey.pace = PaceOf(column.values);
    }
    survey.leading = leading && (headed || surveys.size() == 1 || surveys[0].role == Role::kCount);
    if (guess || column.stamps) survey.role = RoleOf(survey, headed, timed);
    leading &= survey.role != Role::kChannel;
    timed |= survey.role >= Role::kRamp && survey.pace.kind != Pace::kUneven;
  }
  if (guess) FindClockFields(surveys);
  return surveys;
}

// By heading, or else by number.
absl::StatusOr<Survey*> FindColumn(std::vector<Survey>& surveys, const char* flag,
                                   const std::string& name) {
  auto found =
      std::ranges::find_if(surveys, [&](const Survey& s) { return s.column->name == name; });
  if (found == surveys.end()) {
    found = std::ranges::find_if(
        surveys, [&](const Survey& s) { return absl::StrCat(s.column->number) == name; });
  }
  if (found != surveys.end()) return &*found;
  const auto titles = [](std::string* text, const Survey& survey) { *text += survey.title; };
  return Misuse(flag, " names ", Quoted(name), ", but its numbers are in ",
                Printable(absl::StrJoin(surveys, ", ", titles), 400));
}

// The rate that a column of time gives, and what had to be assumed.
struct Timing {
  const Survey* survey;
  double rate;
  std::vector<std::string> notes;
};

absl::StatusOr<Timing> TimingOf(const Survey& survey, const Table& table) {
  const auto& [column, title, heading, pace, role, leading] = survey;
  const std::vector<double>& times = column->values;
  if (!column->fault.ok()) return Unreadable(column->fault.message(), "; --rate does without it");
  const std::string oddest = absl::StrCat(
      table.WordFor(!table.sideways), table.lines[pace.oddest], ", ", title, ": it steps by ",
      times[pace.oddest] - times[pace.oddest - 1], " here and by ", pace.step);
  if (pace.kind == Pace::kUneven) {
    return Unreadable(oddest, " on average; give --rate to take the times as even, or --time none");
  }
  // Whole numbers may be ticks of any length, and those near 45,000 a spreadsheet's days.
  const bool plain = heading.only_time || heading.hints_time || column->name.empty();
  const bool seconds = (plain || !pace.whole) &&
                       (times[0] < 3e4 || (times[0] > 6e4 && times[0] < 1e11)) &&
                       !absl::StrContainsIgnoreCase(column->name, "date");
  // A log in whole seconds steps by minutes, or from 0 by an even part of one. A device's timer
  // counts milliseconds, from wherever it stood.
  const bool ticks =
      pace.whole && pace.step > 1.5 && std::fmod(std::round(pace.step), 60) != 0 &&
      (pace.kind != Pace::kEven || times[0] > pace.step || std::fmod(60, pace.step) != 0);
  const double guess = EpochUnit(times[0]).value_or(!seconds ? 0 : ticks ? 1e-3 : 1);
  const bool stated = column->stamps || heading.unit;
  const double unit = column->stamps ? 1 : heading.unit.value_or(heading.other_unit ? 0 : guess);
  Timing timing = {&survey, RoundRate(1 / (pace.step * unit), pace.error), {}};
  if (!std::isnormal(timing.rate) || timing.rate < 0) {
    return Unreadable("the unit of time in ", title,
                      " is not known: give it in the heading, or give --rate");
  }
  const auto note = [&](const auto&... parts) {
    timing.notes.push_back(
        absl::StrCat(parts..., ", so the rate is ", timing.rate, " Hz; see --rate"));
  };
  if (!stated && (role == Role::kRamp || unit != 1 || !plain || (pace.whole && pace.step > 1))) {
    note(title, " is taken as time in ",
         unit == 1 ? "seconds" : absl::StrCat("units of ", unit, " s"));
  }
  if (column->clocks && column->two_fields && column->dates.empty() &&
      !absl::StrContains(column->name + column->unit, ':')) {
    note(title, " is taken as hours and minutes, for want of a heading like \"time (mm:ss)\"");
  }
  if (pace.kind != Pace::kEven) note(oddest, " as a rule");
  return timing;
}

bool DifferOnlyInDigits(std::string a, std::string b) {
  for (std::string* name : {&a, &b}) std::erase_if(*name, absl::ascii_isdigit);
  return !a.empty() && a == b;
}

// Sets the table's rate from the evenest of `clocks`, and returns that one, if any.
absl::StatusOr<const Survey*> SettleRate(const std::vector<const Survey*>& clocks, Table& table) {
  absl::Status fault;
  std::optional<Timing> best;
  const auto rank = [](const Survey* s) { return std::pair(s->role != Role::kTime, s->pace.kind); };
  for (const Survey* survey : clocks) {
    const absl::StatusOr<Timing> timing = TimingOf(*survey, table);
    // A ramp may be a distance or a frequency, so it need not give a rate.
    if (survey->role == Role::kTime || (survey->leading && survey->pace.kind == Pace::kUneven))
      fault.Update(timing.status());
    if (!timing.ok()) continue;
    if (best && !survey->leading && std::abs(timing->rate / best->rate - 1) > 0.1 &&
        DifferOnlyInDigits(survey->column->name, best->survey->column->name)) {
      return Unreadable(best->survey->title, " gives ", best->rate, " Hz, but ", survey->title, " ",
                        timing->rate, " Hz: pick the channels of one with --time and --columns");
    }
    if (!best || rank(survey) < rank(best->survey)) best = *timing;
  }
  if (!fault.ok() && !table.rate && !(best && best->survey->role == Role::kTime)) return fault;
  if (!best) return nullptr;
  const Column& column = *best->survey->column;
  const double stated = table.rate.value_or(best->rate);
  const double apart = std::abs(std::log(best->rate / stated));
  if (apart > 1e-4) {
    // A computer's clock only says when the samples arrived. But an instrument may save only every
    // nth sample, round the interval that it states, or state 1 when it does not know.
    const bool rounded = apart < 0.01 && RoundRate(stated, 1e-7) != stated;
    const bool own = best->notes.empty() && !column.stamps && !EpochUnit(column.values[0]);
    const bool exact =
        rounded ? best->survey->pace.kind == Pace::kEven : apart > 0.25 && (own || stated == 1);
    table.notes.push_back(absl::StrCat("it states ", stated, " Hz, but ", best->survey->title,
                                       " gives ", best->rate, " Hz; the ",
                                       exact ? "second" : "first", " is used; see --rate"));
    if (exact) table.rate = best->rate;
  } else if (!table.rate) {
    table.notes.insert(table.notes.end(), best->notes.begin(), best->notes.end());
    table.rate = best->rate;
  }
  return best->survey;
}

}  // namespace

absl::Status KeepChannels(Table& table, const Source& source) {
  if (table.lines.size() > 1) GatherDates(table.columns);
  std::vector<Survey> surveys = SurveyColumns(table, /*guess=*/source.time != "none");
  std::vector<const Survey*> clocks;
  if (!source.time.empty() && source.time != "none") {
    ABSL_ASSIGN_OR_RETURN(Survey* const time, FindColumn(surveys, "--time", source.time));
    time->role = Role::kTime;
    time->heading.hints_time = true;
    clocks = {time};
    table.rate.reset();
  }
  std::vector<Survey*> channels;
  for (const std::string& name : source.columns) {
    ABSL_ASSIGN_OR_RETURN(channels.emplace_back(), FindColumn(surveys, "--columns", name));
    if (channels.back()->column->stamps) return Misuse(channels.back()->title, " holds times");
    channels.back()->role = Role::kChannel;
  }
  for (Survey& survey : surveys) {
    if (source.columns.empty() && survey.role == Role::kChannel) channels.push_back(&survey);
  }
  // With nothing else to work on, a signal may be a ramp, and so may all those of an array.
  if (channels.empty() && table.array && clocks.empty()) return absl::OkStatus();
  for (auto survey = surveys.rbegin(); survey != surveys.rend() && channels.empty(); ++survey) {
    if (survey->column->stamps || survey->heading.only_time) continue;
    channels.emplace_back(&*survey)->role = Role::kChannel;
  }
  if (channels.empty()) return Unreadable("it has only columns of time; see --time none");

  for (const Survey* channel : channels) {
    const std::optional<double> rate = channel->column->rate;
    const std::optional<double> first = channels[0]->column->rate;
    if (!rate || !first || source.rate || !clocks.empty()) continue;
    if (*rate != *first) {
      return Unreadable("it states ", *first, " Hz for ", channels[0]->title, ", but ", *rate,
                        " Hz for ", channel->title,
                        ": pick the channels of one rate with --columns");
    }
    table.rate = rate;
  }
  for (const Survey& survey : surveys) {
    if (source.time.empty() && survey.role >= Role::kRamp) clocks.push_back(&survey);
  }
  if (source.rate || table.lines.size() < 2) clocks.clear();
  ABSL_ASSIGN_OR_RETURN(const Survey* const clock, SettleRate(clocks, table));
  for (const auto& [column, title, heading, pace, role, leading] : surveys) {
    if (role == Role::kChannel || role == Role::kTime || !source.columns.empty() ||
        (clock != nullptr && column->values == clock->column->values)) {
      continue;
    }
    const bool skips = role == Role::kCount && pace.skips;
    // An index under headings needs no mention.
    const bool index = role == Role::kCount && pace.kind == Pace::kEven && leading;
    if (index && !table.columns.back().name.empty()) continue;
    table.notes.push_back(title + (skips
                                       ? " skips, so samples may be missing"
                                       : " only counts or rises, and is left out; see --columns"));
  }

  std::vector<Column> kept;
  for (const Survey* channel : channels) {
    if (const absl::Status& fault = channel->column->fault; !fault.ok()) {
      return Unreadable(fault.message(),
                        channels.size() > 1 ? "; --columns can leave that column out" : "");
    }
    kept.push_back(source.columns.empty() ? std::move(*channel->column) : *channel->column);
  }
  table.columns = std::move(kept);
  return absl::OkStatus();
}

}  // namespace spectrad::cli
