#include "client/cli/formats/text/table.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/text/heading.h"
#include "client/cli/formats/text/pace.h"
#include "client/cli/formats/text/records.h"

namespace spectrad::cli {
namespace {

using Place = Dialect::Place;

absl::Status CellFault(const Record& record, std::size_t cell, std::string_view complaint) {
  return Unreadable("line ", record.line, ", column ", cell + 1, ": ",
                    record[cell].empty() ? "the value is missing"
                                         : absl::StrCat(Quoted(record[cell]), " ", complaint));
}

bool IsRule(const Record& record) {
  return record.cells.size() == 1 && record[0].size() > 2 &&
         record[0].find_first_not_of("#-=*_ ") == std::string_view::npos;
}

// A table has three parts: rows above the samples, which end in their headings; the samples; and
// closing rows.
class TableParser {
 public:
  TableParser(std::string_view text, Dialect dialect, const Source& source)
      : source_(source),
        records_(text, dialect.separator),
        dialect_(std::move(dialect)),
        places_(dialect_.places) {}

  absl::StatusOr<Table> Parse() && {
    ABSL_RETURN_IF_ERROR(FindFirstSamples());
    // Rows of samples with a hole in them may come before the first whole one.
    std::vector<Record> damaged;
    for (; !above_.empty() && IsDamaged(); above_.pop_back()) damaged.push_back(above_.back());
    ABSL_RETURN_IF_ERROR(ReadHeadings());
    ReadSettings();
    for (; !damaged.empty() && IsBare(damaged.back()); damaged.pop_back()) {
      table_.notes.push_back(
          absl::StrCat("line ", damaged.back().line, " lacks values, and is left out"));
    }
    for (; !damaged.empty(); damaged.pop_back()) ABSL_RETURN_IF_ERROR(AddSamples(damaged.back()));
    ABSL_RETURN_IF_ERROR(ReadSamples());
    if (!passed_over_.empty() && source_.columns.empty()) {
      table_.notes.push_back(absl::StrCat("column ", absl::StrJoin(passed_over_, " and "),
                                          " is passed over, since it is not all decimal numbers"));
    }
    FindHeaderOfNumbers();
    ABSL_RETURN_IF_ERROR(TurnIfSideways());
    return std::move(table_);
  }

 private:
  std::size_t Count(const Record& record, CellKind kind) const {
    return std::ranges::count(places_, kind, [&](Place p) { return KindOf(record[p.cell]); });
  }

  // The places that hold what they should.
  std::size_t CountSound(const Record& record) const {
    return std::ranges::count_if(places_, [&](Place place) {
      return KindOf(record[place.cell]) == (place.stamps ? CellKind::kStamp : CellKind::kNumber);
    });
  }

  // It starts with a word, unlike most rows. Some oscilloscopes list settings beside the samples.
  bool HasOddLabel(const Record& record) const {
    return !dialect_.labelled && places_[0].cell < 2 && KindOf(record[0]) == CellKind::kWord;
  }

  bool IsAllWords(const Record& record) const {
    return Count(record, CellKind::kWord) == places_.size();
  }

  // It has at most an index and a time, like an oscilloscope's first row or a logger's last.
  bool IsBare(const Record& record) const {
    const auto bare = [&](Place p) {
      return p == places_[0] || p.stamps || record[p.cell].empty();
    };
    return places_.size() > 1 && record[places_.back().cell].empty() &&
           std::ranges::all_of(places_, bare);
  }

  absl::Status FaultIn(const Record& record) const {
    for (const Place& place : places_) {
      const CellKind kind = KindOf(record[place.cell]);
      if (kind != CellKind::kNumber && kind != CellKind::kStamp) {
        return CellFault(record, place.cell, "is not a finite number");
      }
    }
    return Unreadable("line ", record.line, ": a total stands among the samples, or a label");
  }

  absl::Status FindFirstSamples() {
    absl::Status fault;
    for (Records from = records_; records_.Next(first_); from = records_) {
      if (!first_.comment && CountSound(first_) == places_.size() && !HasOddLabel(first_)) {
        // A lone row of numbers above the headings holds settings.
        Record next;
        if (!Records(records_).Next(next) || next.comment || places_.size() == 1 ||
            !IsAllWords(next) || next[places_[0].cell] == next[places_[1].cell]) {
          ABSL_ASSIGN_OR_RETURN(
              mark_, source_.decimal ? *source_.decimal : FindDecimalMark(from, dialect_));
          return absl::OkStatus();
        }
      }
      if (!first_.comment && Count(first_, CellKind::kSpoiled) > 0) fault.Update(FaultIn(first_));
      above_.push_back(first_);
    }
    return fault.ok() ? Unreadable("it has no whole row of numbers") : fault;
  }

  // pandas heads unnamed columns ",0,1,...".
  static bool IsNumbering(const Record& record) {
    for (std::size_t i = 1; i < record.cells.size(); ++i) {
      if (record[i] != absl::StrCat(i - 1)) return false;
    }
    return record[0].empty() && record.cells.size() > 1;
  }

  // Whether the last row above the samples is itself meant as samples.
  bool IsDamaged() const {
    const Record& record = above_.back();
    const Record before = above_.size() > 1 ? above_[above_.size() - 2] : Record();
    if (record.comment || record.width <= places_.back().cell || IsNumbering(record) ||
        RateIn(record, before, mark_)) {
      return false;
    }
    const bool sound = CountSound(record) > 0;
    const std::string_view lead = record[places_[0].cell];
    if (sound && KindOf(lead) != CellKind::kWord && !HasOddLabel(record)) {
      return Count(record, CellKind::kStamp) <= Count(first_, CellKind::kStamp);
    }
    // Otherwise it may hold the names, unless the row before does.
    const bool setting = lead.find_first_of(":=;") != lead.npos;
    if (setting || before.comment || !IsAllWords(before) || ReadTimeHeading(lead).names_time)
      return false;
    const bool worded = places_.size() == 1 && above_.size() == 2 &&
                        (lead.empty() || absl::EqualsIgnoreCase(lead, "n/a") ||
                         ParseNumber(lead.substr(lead.rfind(' ') + 1), mark_));
    return sound || worded || Count(record, CellKind::kSpoiled) > 0;
  }

  // Channels may be headed by whole numbers. Between spaces, there must be a word for each column.
  bool MayBeHeadings(const Record& record) const {
    const auto is_value = [&](Place place) {
      const CellKind kind = KindOf(record[place.cell]);
      return kind == CellKind::kStamp ||
             (kind == CellKind::kNumber &&
              record[place.cell].find_first_of(".,") != std::string_view::npos);
    };
    return record.width > places_.back().cell && std::ranges::none_of(places_, is_value) &&
           (places_.size() == 1 || record.cells.size() > 1) &&
           (dialect_.separator != ' ' || record.cells.size() == first_.cells.size());
  }

  // Whether `record` holds the units or types of the columns that `names` names.
  bool HoldsUnits(const Record& record, const Record& names) const {
    if (!MayBeHeadings(names) || Count(names, CellKind::kEmpty) > names[places_[0].cell].empty()) {
      return false;
    }
    if (ReadTimeHeading(record[places_[0].cell]).names_time) return false;
    std::set<std::string_view> seen;
    return std::ranges::any_of(places_, [&](Place place) {
      const std::string_view cell = record[place.cell];
      const bool under_time = ReadTimeHeading(names[place.cell]).only_time;
      return IsUnit(cell) || !seen.insert(cell).second || (under_time && place == places_[0]);
    });
  }

  absl::Status ReadHeadings() {
    std::vector<Record> rows = above_;
    while (!rows.empty() &&
           (IsRule(rows.back()) || (rows.back().comment && !MayBeHeadings(rows.back())))) {
      rows.pop_back();
    }
    Record units;
    if (!rows.empty() && MayBeHeadings(rows.back())) {
      for (; rows.size() > 1 && HoldsUnits(rows.back(), rows[rows.size() - 2]); rows.pop_back()) {
        units = rows.back();
      }
      names_ = rows.back();
      // As in ";Headers,time,x".
      if (names_[0].starts_with(';') && names_.width > first_.width)
        names_.cells.erase(names_.cells.begin());
    } else if (!rows.empty() && dialect_.separator == ',' && !source_.decimal &&
               rows.back().cells.size() > 1 && CountSound(rows.back()) == 0 &&
               rows.back().width < first_.cells.size() &&
               std::ranges::none_of(
                   first_.cells, [](auto cell) { return absl::StrContains(cell, '.'); })) {
      return Unreadable("line ", first_.line, " has ", first_.cells.size(), " cells under ",
                        rows.back().cells.size(), " headings; part the columns with semicolons if ",
                        "it has decimal commas, and otherwise give --decimal .");
    }
    for (const Place& place : places_) {
      Column& column = table_.columns.emplace_back();
      column.number = place.cell + 1;
      column.stamps = place.stamps;
      column.name =
          absl::StrReplaceAll(names_[place.cell], {{"\"\"", "\""}, {"\r\n", " "}, {"\n", " "}});
      if (units[place.cell] != "-") column.unit = units[place.cell];
    }
    return absl::OkStatus();
  }

  void ReadSettings() {
    for (std::size_t i = 0; i < above_.size(); ++i) {
      const Record& record = above_[i];
      const std::optional<double> rate = RateIn(record, i > 0 ? above_[i - 1] : Record(), mark_);
      if (!rate) continue;
      table_.rate = rate;
      // Only a name that is followed by nothing but numbers has a value for each column.
      const bool each = std::ranges::count(record.cells, CellKind::kWord, KindOf) == 1;
      for (Column& column : table_.columns) {
        Record setting;
        setting.cells = {record[0], record[column.number - 1]};
        column.rate = each ? RateIn(setting, {}, mark_) : std::nullopt;
      }
    }
  }

  // A first row of whole numbers that dwarf all below is hardly samples. If they are Unix times,
  // they give the start, and the next row may give the rate.
  void FindHeaderOfNumbers() {
    if (table_.lines.size() < 16 || source_.time == "none") return;
    const double next = table_.columns[0].values[1];
    bool start = true;
    bool rate = next >= 1 && next == std::floor(next);
    for (const Column& column : table_.columns) {
      const std::vector<double>& values = column.values;
      const auto [least, most] = std::minmax_element(values.begin() + 2, values.end());
      if (values[0] != std::floor(values[0]) || values[0] <= 100 * std::max({-*least, *most, 0.1}))
        return;
      start &= EpochUnit(values[0]).has_value();
      rate &= values[1] == next;
    }
    const char* verdict = !start ? " is far above the rest; if it is no sample, put a # before it"
                          : rate
                              ? " is taken as the start, and the next as the rate; see --time none"
                              : " is taken as the start; see --time none";
    table_.notes.push_back(absl::StrCat("line ", table_.lines[0], verdict));
    if (!start) return;
    if (rate) table_.rate = next;
    const auto drop = [&](auto& list) { list.erase(list.begin(), list.begin() + (rate ? 2 : 1)); };
    drop(table_.lines);
    for (Column& column : table_.columns) drop(column.values);
  }

  // A label that the first samples also have names no total.
  bool IsTotal(const Record& record, bool after_total) const {
    for (std::size_t i = 0; i < record.cells.size(); ++i) {
      if (record[i] >= "A" && record[i] != first_[i] && NamesTotal(record[i], after_total))
        return true;
    }
    return false;
  }

  absl::Status ReadSamples() {
    // What ends the samples is a fault only if more follow.
    absl::Status interruption;
    std::string closing_note;
    Record record = first_;
    do {
      if (record.comment || (places_.size() > 1 && IsRule(record))) continue;
      // A recording in segments repeats its settings and headings.
      if (names_.line > 0 && record.cells == above_.back().cells) {
        interruption = absl::OkStatus();
        closing_note.clear();
        continue;
      }
      const bool total = IsTotal(record, /*after_total=*/!interruption.ok());
      const bool remark =
          record.cells.size() == 1 && places_.back().cell > 0 && !ParseNumber(record[0], mark_);
      const bool event = IsBare(record) && Count(record, CellKind::kStamp) > 0;
      if (total || remark || event || HasOddLabel(record)) {
        if (interruption.ok() && !total && (places_.size() == 1 || CountSound(record) > 0)) {
          closing_note = absl::StrCat("from line ", record.line, " on, it is not taken as samples");
        }
        const std::optional<double> rate = RateIn(record, {}, mark_);
        if (rate && table_.rate && rate != table_.rate && !source_.rate) {
          return Unreadable("line ", record.line,
                            " changes the rate: split the file there, or give --rate");
        }
        interruption.Update(FaultIn(record));
      } else if (record.unterminated && CountSound(record) < places_.size() &&
                 record[places_.back().cell].find_first_not_of("0123456789+-.,:eE") ==
                     std::string::npos &&
                 record.cells.size() <= places_.back().cell + 1) {
        table_.notes.push_back(absl::StrCat("line ", record.line, " is cut short, and left out"));
      } else {
        ABSL_RETURN_IF_ERROR(interruption);
        ABSL_RETURN_IF_ERROR(AddSamples(record));
      }
    } while (records_.Next(record));
    if (table_.lines.empty()) return interruption;
    if (!closing_note.empty()) table_.notes.push_back(closing_note);
    return absl::OkStatus();
  }

  void AddCell(const Record& record, Column& column) const {
    const std::string_view cell = record[column.number - 1];
    const char* complaint = nullptr;
    if (column.stamps) {
      const Stamp stamp = ParseStamp(cell).value_or(Stamp());
      if (!stamp.date && !stamp.clock) complaint = "is not a time";
      if (stamp.date) column.dates.push_back(*stamp.date);
      column.values.push_back(stamp.clock.value_or(0));
      column.clocks |= stamp.clock.has_value();
      column.two_fields &= stamp.two_fields;
    } else if (const auto number = ParseNumber(cell, mark_); number && std::isfinite(*number)) {
      column.values.push_back(*number);
    } else {
      column.values.push_back(0);
      complaint = number || !ParseNumber(cell, mark_ == '.' ? ',' : '.') ? "is not a finite number"
                  : mark_ == '.' ? "has a decimal comma, but the table's mark is a point"
                                 : "has a decimal point, but the table's mark is a comma";
    }
    if (complaint != nullptr && column.fault.ok()) {
      column.fault = CellFault(record, column.number - 1, complaint);
    }
  }

  absl::Status AddSamples(const Record& record) {
    for (Column& column : table_.columns) AddCell(record, column);
    if (dialect_.labelled && labels_.size() < places_.size()) labels_.push_back(record[0]);
    table_.lines.push_back(record.line);
    if (record.cells.size() == places_.size()) return absl::OkStatus();
    const std::size_t width = std::max(names_.cells.size(), places_.back().cell + 1);
    for (std::size_t cell = dialect_.labelled ? 0 : places_[0].cell; cell < record.cells.size();
         ++cell) {
      if (std::ranges::binary_search(places_, cell, {}, &Place::cell)) continue;
      if (KindOf(record[cell]) == CellKind::kNumber) {
        if (record.cells.size() > width) {
          return CellFault(record, cell, "is in a column where most rows have no number");
        }
        passed_over_.insert(cell + 1);
      } else if (dialect_.separator == ' ' && names_.line == 0 &&
                 ParseNumber(record[cell - 1], mark_)) {
        // It may be the unit of the number before it.
        return CellFault(record, cell, "is not a finite number");
      }
    }
    return absl::OkStatus();
  }

  // Makes a column of each line, if the lines are few and long, and no headings say otherwise.
  absl::Status TurnIfSideways() {
    const std::size_t height = table_.lines.size();
    const std::size_t width = places_.size();
    const bool named = labels_.size() > 1 && labels_[0] != labels_[1];
    bool turn = height == 1 || (named && width > height) || (width >= 8 && width >= 2 * height) ||
                (named && width > 1 && ReadTimeHeading(labels_[0]).names_time);
    if (source_.time_axis) {
      if (*source_.time_axis / 2 != 0) return Misuse("--time-axis must be 0 or 1");
      turn = *source_.time_axis % 2 != 0;
    } else if (turn && IsNumbering(names_)) {
      return Unreadable("line ", names_.line, " numbers ", width - 1, " columns of only ", height,
                        " values: give --time-axis 1 if each line is a signal, or else 0");
    } else if ((names_.line > 0 && names_.cells.size() > 1) ||
               Count(first_, CellKind::kStamp) > 0) {
      turn = false;
    } else if (turn && height > 1) {
      table_.notes.emplace_back("each line is taken as a signal; if it is not, give --time-axis 0");
    }
    if (!turn) return absl::OkStatus();
    std::vector<Column> signals(height);
    for (std::size_t i = 0; i < height; ++i) {
      signals[i].number = table_.lines[i];
      if (i < labels_.size()) signals[i].name = labels_[i];
    }
    table_.lines.clear();
    for (const Column& column : table_.columns) {
      if (column.number == 1 && IsNumbering(names_)) continue;
      ABSL_RETURN_IF_ERROR(column.fault);
      table_.lines.push_back(column.number);
      for (std::size_t i = 0; i < height; ++i) signals[i].values.push_back(column.values[i]);
    }
    if (table_.lines.empty()) return Unreadable("it has no samples beside its index");
    table_.columns = std::move(signals);
    table_.sideways = true;
    return absl::OkStatus();
  }

  const Source& source_;
  Records records_;
  Dialect dialect_;
  const std::vector<Place>& places_;
  char mark_ = '.';
  std::vector<Record> above_;
  // The row of names, whose line is 0 if there is none, and the first whole row of samples.
  Record names_;
  Record first_;
  // The words that start the first rows of samples.
  std::vector<std::string_view> labels_;
  // Columns outside the places that held a number.
  std::set<std::size_t> passed_over_;
  Table table_;
};

}  // namespace

absl::StatusOr<Table> ReadTable(std::string_view text, const Source& source) {
  ABSL_ASSIGN_OR_RETURN(Dialect dialect, FindDialect(text, source));
  return TableParser(text, std::move(dialect), source).Parse();
}

}  // namespace spectrad::cli
