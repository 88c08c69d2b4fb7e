#include "client/cli/formats/text/columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/reader.h"
#include "client/cli/formats/text/cell.h"
#include "client/cli/formats/text/dialect.h"
#include "client/cli/formats/text/records.h"
#include "client/cli/formats/text/time_column.h"

namespace spectrad::cli {
namespace {

// Some oscilloscopes list their settings beside this many of the first samples.
constexpr std::size_t kMaxSettingsBeside = 24;

bool IsOneOf(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return absl::EqualsIgnoreCase(cell, word); });
}

bool IsUnit(std::string_view cell) {
  return cell.starts_with('(') || cell.starts_with('[') || SecondsIn(cell) ||
         IsOneOf(cell, {"V", "mV", "Volt", "Volts", "mA", "Ampere", "Pa", "dB", "-", "Sequence"});
}

class ColumnReader {
 public:
  ColumnReader(std::string_view text, Dialect dialect)
      : records_(text, dialect.separator), places_(std::move(dialect.columns)) {}

  absl::StatusOr<Columns> Read() && {
    Record record;
    Records from_first = records_;
    absl::Status first_fault;
    while (true) {
      from_first = records_;
      if (!records_.Next(record)) {
        return first_fault.ok() ? Unreadable("it has no whole row of numbers") : first_fault;
      }
      if (!record.comment && CountSound(record) == places_.size()) break;
      if (!record.comment && LooksLikeSamples(record)) first_fault.Update(FaultIn(record));
      NoteRate(record);
      above_ = {std::move(above_[1]), record};
    }
    for (const std::size_t place : places_) {
      Column& column = result_.columns.emplace_back();
      column.number = place + 1;
      column.stamps = Kind(record[place]) == CellKind::kStamp;
    }
    ABSL_RETURN_IF_ERROR(ReadHeadings(record));
    ABSL_ASSIGN_OR_RETURN(mark_, FindDecimalMark(from_first, places_));

    // What ends the samples is a fault only if more follow.
    absl::Status interruption;
    do {
      if (record.comment) continue;
      if (IsClosing(record)) {
        interruption.Update(FaultIn(record));
        continue;
      }
      ABSL_RETURN_IF_ERROR(interruption);
      ABSL_RETURN_IF_ERROR(AddSamples(record));
    } while (records_.Next(record));
    return std::move(result_);
  }

 private:
  CellKind Kind(std::string_view cell) const { return KindOf(cell, records_.spaced()); }

  std::size_t Count(const Record& record, CellKind kind) const {
    return std::ranges::count(places_, kind,
                              [&](std::size_t place) { return Kind(record[place]); });
  }

  std::size_t CountSound(const Record& record) const {
    return Count(record, CellKind::kNumber) + Count(record, CellKind::kStamp);
  }

  bool LooksLikeSamples(const Record& record) const {
    const CellKind first = Kind(record[places_[0]]);
    if (first == CellKind::kEmpty) return record.cells.size() == 1 || CountSound(record) > 0;
    if (first == CellKind::kText) return false;
    return first == CellKind::kNumber || record.cells.size() > places_.back();
  }

  absl::Status Fault(const Record& record, std::size_t place, std::string_view complaint) const {
    return Unreadable("line ", record.line, ", column ", place + 1, ": ",
                      record[place].empty() ? "the value is missing"
                                            : absl::StrCat(Quoted(record[place]), " ", complaint));
  }

  absl::Status FaultIn(const Record& record) const {
    for (const std::size_t place : places_) {
      const CellKind kind = Kind(record[place]);
      if (kind != CellKind::kNumber && kind != CellKind::kStamp) {
        return Fault(record, place, "is not a finite number");
      }
    }
    return Unreadable("line ", record.line, ": a total stands among the samples");
  }

  // A setting such as "Sample Interval,1e-6", or "Increment" with its value below it.
  void NoteRate(Record record) {
    // Above one column, a setting has a separator of its own.
    if (const std::size_t at = record[0].find_first_of(",;\t:=");
        record.cells.size() == 1 && at != std::string_view::npos) {
      record.cells = {record[0].substr(0, at),
                      absl::StripAsciiWhitespace(record[0].substr(at + 1))};
    }
    for (std::size_t i = 0; i < record.cells.size(); ++i) {
      const std::string_view left = i > 0 ? record[i - 1] : "";
      const bool interval = IsOneOf(left, {"Sample Interval"}) || above_[1][i] == "Increment";
      if (!interval && !IsOneOf(left, {"Sample Rate", "Sampling Rate"})) continue;
      const std::optional<double> point = ParseNumber(record[i], '.', false);
      const std::optional<double> comma = ParseNumber(record[i], ',', false);
      if (point && comma && *point != *comma) continue;
      if (!interval && !IsOneOf(record[i + 1], {"", "Hz"})) continue;
      if (interval && !IsOneOf(record[i + 1], {"", "s"})) continue;
      const double value = point.value_or(comma.value_or(0));
      if (!std::isnormal(value) || value < 0) continue;
      result_.rate = interval ? RoundRate(1 / value, 0) : value;
      setting_line_ = record.line;
    }
  }

  // The first column may lack a name, as an index often does.
  bool NamesAll(const Record& record) const {
    return !record.cells.empty() && std::ranges::all_of(places_, [&](std::size_t place) {
      return !record[place].empty() || (place == places_[0] && places_.size() > 1);
    });
  }

  // pandas heads unnamed columns ",0,1,...".
  bool IsNumbering(const Record& record) const {
    for (std::size_t i = 1; i < record.cells.size(); ++i) {
      if (record[i] != absl::StrCat(i - 1)) return false;
    }
    return record[0].empty() && record.cells.size() > 1;
  }

  // As in "about 1.5", when that is all the record holds.
  bool EndsInFraction(const Record& record) const {
    const std::string_view word = record[0].substr(record[0].rfind(' ') + 1);
    return places_.size() == 1 && record.cells.size() == 1 && Kind(word) == CellKind::kNumber &&
           word.find_first_of(".,") != std::string_view::npos;
  }

  // The row before the first samples holds names, units, a title, or damaged samples.
  absl::Status ReadHeadings(const Record& first) {
    const auto& [earlier, last] = above_;
    if (last.cells.empty() || IsNumbering(last)) return absl::OkStatus();
    // Channels may be headed by their numbers.
    const bool numbered = NamesTime(last[places_[0]]) && Count(last, CellKind::kStamp) == 0;
    const bool has_numbers = CountSound(last) > 0 && !numbered;
    const bool under_names = NamesAll(earlier) && CountSound(earlier) == 0;
    // In a row of units, a dash stands for none.
    const bool dashed =
        under_names && !has_numbers && places_.size() > 1 && last[places_[0]] == "-";
    if (!last.comment && last.line != setting_line_ && !dashed &&
        (LooksLikeSamples(last) || (under_names && (has_numbers || EndsInFraction(last))))) {
      return FaultIn(last);
    }
    if (has_numbers) return absl::OkStatus();
    if (!NamesAll(last)) {
      const bool whole_numbers = std::ranges::none_of(
          first.cells, [](std::string_view cell) { return absl::StrContains(cell, '.'); });
      if (records_.separator() == ',' && whole_numbers && !last.comment && last.cells.size() > 1 &&
          last.cells.size() < first.cells.size()) {
        return Unreadable("line ", first.line, " has ", first.cells.size(), " cells under ",
                          last.cells.size(),
                          " headings; with decimal commas, part the columns with semicolons");
      }
    }
    // Words between spaces are headings only if there is one for each column.
    if (records_.separator() == ' ' && last.cells.size() != first.cells.size()) {
      return absl::OkStatus();
    }
    const bool units =
        NamesAll(earlier) && std::ranges::any_of(places_, [&](std::size_t place) {
          return IsUnit(last[place]) && (SecondsIn(last[place]) ? place == places_[0] : true);
        });
    if (!units && last.cells.size() == 1 && places_.size() > 1) return absl::OkStatus();
    for (Column& column : result_.columns) {
      column.name = absl::StrReplaceAll((units ? earlier : last)[column.number - 1],
                                        {{"\"\"", "\""}, {"\r\n", " "}, {"\n", " "}});
      if (units && last[column.number - 1] != "-") column.unit = last[column.number - 1];
    }
    return absl::OkStatus();
  }

  bool IsClosing(const Record& record) const {
    if (result_.lines.empty()) return false;
    if (IsOneOf(record[0], {"Total", "Totals", "Sum", "Mean", "Average"})) return true;
    return places_.size() > 1 && record.cells.size() == 1 && Kind(record[0]) == CellKind::kText;
  }

  absl::Status AddSamples(const Record& record) {
    for (Column& column : result_.columns) {
      const std::size_t place = column.number - 1;
      if (column.stamps) {
        const std::optional<Stamp> stamp = ParseStamp(record[place]);
        if (!stamp) return Fault(record, place, "is not a time");
        double seconds = stamp->seconds;
        if (!stamp->dated && !column.values.empty()) {
          seconds += 86400 * std::round((column.values.back() - seconds) / 86400);
        }
        column.values.push_back(seconds);
      } else if (const auto number = ParseNumber(record[place], mark_, records_.spaced())) {
        column.values.push_back(*number);
      } else if (Kind(record[place]) == CellKind::kNumber) {
        return Fault(record, place,
                     mark_ == '.' ? "has a decimal comma, but other numbers have a point"
                                  : "has a decimal point, but other numbers have a comma");
      } else {
        return Fault(record, place, "is not a finite number");
      }
    }
    ABSL_RETURN_IF_ERROR(CheckOtherCells(record));
    result_.lines.push_back(record.line);
    return absl::OkStatus();
  }

  absl::Status CheckOtherCells(const Record& record) const {
    if (record.cells.size() == places_.size()) return absl::OkStatus();
    const bool setting = result_.lines.size() < kMaxSettingsBeside && places_[0] >= 3 &&
                         Kind(record[0]) == CellKind::kText;
    for (std::size_t place = setting ? places_[0] : 0; place < record.cells.size(); ++place) {
      if (std::ranges::binary_search(places_, place)) continue;
      if (Kind(record[place]) == CellKind::kNumber) {
        return Fault(record, place, "is in a column where most rows have no number");
      }
      if (records_.separator() == ' ' && place > places_[0]) {
        return Fault(record, place, "is not a finite number");
      }
    }
    return absl::OkStatus();
  }

  Records records_;
  std::vector<std::size_t> places_;
  char mark_ = '.';
  // The two records before the current one, until the samples start.
  std::array<Record, 2> above_;
  std::int64_t setting_line_ = 0;
  Columns result_;
};

}  // namespace

absl::StatusOr<Columns> ReadColumns(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(Dialect dialect, FindDialect(text));
  return ColumnReader(text, std::move(dialect)).Read();
}

}  // namespace spectrad::cli
