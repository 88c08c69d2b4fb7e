#include "client/cli/formats/text/columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/reader.h"
#include "client/cli/formats/text/cell.h"
#include "client/cli/formats/text/dialect.h"
#include "client/cli/formats/text/records.h"
#include "client/cli/formats/text/setting.h"
#include "client/cli/formats/text/time_column.h"

namespace spectrad::cli {
namespace {

// Some oscilloscopes list their settings beside this many of the first samples.
constexpr std::size_t kMaxSettingsBeside = 24;
// Bare lines of this many numbers are signals, if there are at most half as many lines.
constexpr std::size_t kLeastSideways = 8;

bool IsUnit(std::string_view cell) {
  return cell.starts_with('(') || cell.starts_with('[') || SecondsIn(cell) ||
         Among(cell, "V mV Volt Volts mA Ampere Pa dB - Sequence");
}

// Too like a name to mark a row of units, unless every column has it.
bool MayBeUnit(std::string_view cell) {
  return IsUnit(cell) || absl::StrContains(cell, '/') || absl::StrContains(cell, "\xb0") ||
         Among(cell,
               "g mg A uA uV \u00b5V \u00b5A kV W mW N kN Nm m cm mm um K C F % Hz kHz rpm bar kPa "
               "hPa psi deg rad dBm dBV ohm counts raw voltage current amplitude value");
}

bool IsTypeName(std::string_view cell) {
  return Among(cell.substr(0, cell.find_first_of("0123456789")),
               "float double single real int uint integer long short number numeric decimal string "
               "str text datetime");
}

// What an instrument writes when it has no reading.
bool IsFailure(std::string_view cell) {
  return Among(cell,
               "over under overload overflow underflow overrange ovl ovld ovf ol err none nil "
               "missing invalid timeout fail failed open ? ---");
}

// The label of a total. With `leading`, also of another statistic, whose name may be a mere remark
// elsewhere in a row.
bool NamesTotal(std::string_view cell, bool leading) {
  if (cell.empty()) return false;
  const std::vector<std::string> words = WordsOf(cell);
  if (words.empty() || words.size() > 3) return false;
  const auto is_total = [](std::string_view word) {
    return Among(
        word,
        "total totals subtotal sum mean average avg summe gesamt gesamtsumme insgesamt "
        "gesamtergebnis ergebnis mittelwert durchschnitt somme moyenne totaux suma promedio "
        "totale somma soma totaal som gemiddelde summa totalt razem \u03a3 \u2211 "
        "\u0418\u0442\u043e\u0433\u043e \u5408\u8a08 \u5408\u8ba1 \u603b\u8ba1");
  };
  const auto belongs = [&](std::string_view word) {
    return is_total(word) ||
           Among(word, "grand overall sub general g\u00e9n\u00e9ral generale geral of all value =");
  };
  return (std::ranges::any_of(words, is_total) && std::ranges::all_of(words, belongs)) ||
         (leading && words.back() == "total") ||
         (leading && words.size() == 1 &&
          Among(words[0], "min max minimum maximum median count std stdev stddev rms"));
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
      if (IsPreamble(record)) continue;
      if (!record.comment && CountSound(record) == places_.size()) break;
      if (!record.comment && LooksLikeSamples(record)) first_fault.Update(FaultIn(record));
      NoteRate(record);
      third_above_ = std::move(above_[0]);
      above_ = {std::move(above_[1]), record};
    }
    for (const std::size_t place : places_) {
      Column& column = result_.columns.emplace_back();
      column.number = place + 1;
      column.stamps = Kind(record[place]) == CellKind::kStamp;
    }
    ABSL_RETURN_IF_ERROR(ReadHeadings(record));
    ABSL_ASSIGN_OR_RETURN(mark_, FindDecimalMark(from_first, places_));

    const Record first = record;
    // What ends the samples is a fault only if more follow.
    absl::Status interruption;
    do {
      if (record.comment) {
        if (LooksLikeError(record)) {
          interruption.Update(Unreadable("line ", record.line,
                                         ", column 1: ", Quoted(absl::StrCat("#", record[0])),
                                         " is not a finite number"));
        }
        continue;
      }
      if (places_.size() > 1 && IsRule(record)) continue;
      if (IsClosing(record, first)) {
        interruption.Update(FaultIn(record));
        continue;
      }
      ABSL_RETURN_IF_ERROR(interruption);
      ABSL_RETURN_IF_ERROR(AddSamples(record));
    } while (records_.Next(record));
    ABSL_RETURN_IF_ERROR(TurnIfSideways());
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

  template <typename Test>
  bool All(const Record& record, Test test) const {
    return std::ranges::all_of(places_, [&](std::size_t place) { return test(record[place]); });
  }

  static bool IsRule(const Record& record) {
    return record.cells.size() == 1 && IsHashes(record[0]);
  }

  // Above the samples: a date as a title, a row of types, or a line of '#' that is not a value.
  bool IsPreamble(const Record& record) {
    if (IsRule(record)) {
      const bool closes_box = std::exchange(ruled_, true) && above_[1].comment;
      return closes_box || places_.size() > 1;
    }
    return Count(record, CellKind::kStamp) == places_.size() ||
           (NamesAll(above_[1]) && CountSound(above_[1]) == 0 && All(record, IsTypeName));
  }

  // A comment that is a row of samples but for a first cell such as #FEHLT.
  bool LooksLikeError(const Record& record) const {
    return record.tight && places_[0] == 0 && record.cells.size() == places_.back() + 1 &&
           CountSound(record) + 1 == places_.size() && Kind(record[0]) == CellKind::kText &&
           record[0].find_first_of(" #-=*:") == std::string_view::npos &&
           std::ranges::none_of(record[0], absl::ascii_islower);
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
  void NoteRate(const Record& record) {
    std::optional<double> rate = RateIn(absl::StrJoin(record.cells, " "));
    for (std::size_t i = 0; i < record.cells.size() && !rate; ++i) {
      if (above_[1][i] == "Increment") rate = RateIn(absl::StrCat("Sample Interval ", record[i]));
    }
    if (!rate) return;
    result_.rate = rate;
    setting_line_ = record.line;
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
    const bool has_names = NamesAll(earlier) && !NamesTime(last[places_[0]]);
    bool units = has_names && std::ranges::any_of(places_, [&](std::size_t place) {
                   return IsUnit(last[place]) && (!SecondsIn(last[place]) || place == places_[0] ||
                                                  NamesTime(earlier[place]));
                 });
    if (under_names && !last.comment && NamesAll(last) && last.line != setting_line_) {
      const std::string_view lead = last[places_[0]];
      const bool repeated =
          places_.size() > 1 && All(last, [&](std::string_view cell) { return cell == lead; });
      const bool under_units = NamesTime(third_above_[places_[0]]) && NamesAll(third_above_) &&
                               SecondsIn(earlier[places_[0]]) && !NamesTime(lead);
      if (All(last, IsFailure) || (repeated && !MayBeUnit(lead)) || under_units) {
        return FaultIn(last);
      }
      // What stands under "Time" is its unit, known or not.
      units |= repeated || (places_.size() > 1 && Among(earlier[places_[0]], "time t") &&
                            !NamesTime(lead) && !SecondsIn(earlier[places_[1]]));
    }
    if (!units && last.cells.size() == 1 && places_.size() > 1) return absl::OkStatus();
    for (Column& column : result_.columns) {
      column.name = absl::StrReplaceAll((units ? earlier : last)[column.number - 1],
                                        {{"\"\"", "\""}, {"\r\n", " "}, {"\n", " "}});
      if (units && last[column.number - 1] != "-") column.unit = last[column.number - 1];
    }
    return absl::OkStatus();
  }

  // A label that the `first` samples also have names no total.
  bool IsClosing(const Record& record, const Record& first) const {
    if (result_.lines.empty()) return false;
    for (std::size_t i = 0; i < record.cells.size(); ++i) {
      const bool beside_setting = i < places_[0] && places_[0] >= 3 &&
                                  result_.lines.size() < kMaxSettingsBeside &&
                                  Kind(first[1]) == CellKind::kNumber;
      if (record[i].empty() || absl::ascii_isdigit(record[i][0]) || record[i][0] == '-' ||
          record[i] == first[i] || beside_setting) {
        continue;
      }
      if (NamesTotal(record[i], i == 0) && !NamesTotal(first[i], i == 0)) return true;
    }
    return places_.size() > 1 && record.cells.size() == 1 && Kind(record[0]) == CellKind::kText;
  }

  absl::Status AddSamples(const Record& record) {
    for (Column& column : result_.columns) {
      const std::size_t place = column.number - 1;
      if (column.stamps) {
        const std::optional<Stamp> stamp = ParseStamp(record[place]);
        if (!stamp) return Fault(record, place, "is not a time");
        if (!column.values.empty() && column.dates.empty() == stamp->date.has_value()) {
          return Fault(record, place,
                       stamp->date ? "has a date, but earlier times have none"
                                   : "has no date, but earlier times have one");
        }
        if (stamp->date) column.dates.push_back(*stamp->date);
        column.values.push_back(stamp->clock.value_or(0));
        column.clocks |= stamp->clock.has_value();
        column.two_fields &= stamp->two_fields;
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
    if (places_[0] > 0 && labels_.size() < places_.size()) labels_.emplace_back(record[0]);
    result_.lines.push_back(record.line);
    return absl::OkStatus();
  }

  // Makes a column of each line, if the lines are few and long, and no headings say otherwise.
  absl::Status TurnIfSideways() {
    const std::size_t height = result_.lines.size();
    const std::size_t width = places_.size();
    if (height < 2 ||
        std::ranges::any_of(
            result_.columns,
            [](const Column& column) { return column.stamps || !column.name.empty(); })) {
      return absl::OkStatus();
    }
    const bool labelled = labels_.size() > 1 && labels_[0] != labels_[1] && !labels_[1].empty();
    const bool timed = labelled && width > 1 && NamesTime(labels_[0]) && !NamesTime(labels_[1]);
    const bool wide =
        (labelled && width > height) || (width >= kLeastSideways && width >= 2 * height);
    if (!timed && !wide) return absl::OkStatus();
    if (IsNumbering(above_[1])) {
      return Unreadable("line ", above_[1].line, " numbers ", width - 1, " columns of only ",
                        height, " values, so the signals may be in rows: save them as columns");
    }
    Columns turned;
    turned.rate = result_.rate;
    turned.sideways = true;
    for (const std::size_t place : places_) turned.lines.push_back(place + 1);
    for (std::size_t i = 0; i < height; ++i) {
      Column& signal = turned.columns.emplace_back();
      signal.number = result_.lines[i];
      if (i < labels_.size()) signal.name = labels_[i];
      for (const Column& column : result_.columns) signal.values.push_back(column.values[i]);
    }
    result_ = std::move(turned);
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
  Record third_above_;
  bool ruled_ = false;
  // The words that start the first rows of samples.
  std::vector<std::string_view> labels_;
  std::int64_t setting_line_ = 0;
  Columns result_;
};

}  // namespace

absl::StatusOr<Columns> ReadColumns(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(Dialect dialect, FindDialect(text));
  return ColumnReader(text, std::move(dialect)).Read();
}

}  // namespace spectrad::cli
