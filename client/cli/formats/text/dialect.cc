#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/recording.h"
#include "client/cli/formats/text/cell.h"
#include "client/cli/formats/text/records.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

// Enough to outnumber any title.
constexpr int kRecordsSampled = 2000;

struct Candidate {
  Dialect dialect;
  // The rows that have just the dialect's places, and those of them with no sign of a bad cut.
  int alike = 0;
  int sound = 0;

  std::size_t width() const { return dialect.places.size(); }
};

Candidate TrySeparator(std::string_view text, char separator) {
  std::map<std::pair<std::vector<Dialect::Place>, bool>, Candidate> patterns;
  // For each cell, the rows in which it is hexadecimal and no decimal number.
  std::map<std::size_t, int> hexadecimal;
  Candidate best;
  Records records(text, separator);
  Record record;
  for (int i = 0; i < kRecordsSampled && records.Next(record); ++i) {
    if (record.comment) continue;
    Dialect dialect = {separator, {}, KindOf(record[0]) == CellKind::kWord};
    bool sound = true;
    for (std::size_t cell = 0; cell < record.cells.size(); ++cell) {
      const CellKind kind = KindOf(record[cell]);
      if (kind == CellKind::kWord) {
        const std::size_t digit = record[cell].find_first_not_of("+-.");
        const bool hex = IsHexadecimal(record[cell]);
        hexadecimal[cell] += hex && record.cells.size() > 1;
        sound &=
            separator != ' ' && (hex || digit > 1 || !absl::ascii_isdigit(record[cell][digit]));
      } else if (kind != CellKind::kEmpty) {
        dialect.places.push_back({cell, kind == CellKind::kStamp});
        sound &= kind != CellKind::kSpoiled;
      }
    }
    if (dialect.places.empty()) continue;
    Candidate& pattern = patterns[{dialect.places, dialect.labelled}];
    pattern = {std::move(dialect), pattern.alike + 1, pattern.sound + sound};
    if (pattern.alike >= best.alike) best = pattern;
  }
  // Most values of a hexadecimal column may happen to have no letter.
  const auto is_hex = [&](Dialect::Place p) { return hexadecimal[p.cell] > 2 + best.alike / 10; };
  if (!std::ranges::all_of(best.dialect.places, is_hex)) {
    best.dialect.labelled |= is_hex({0, false});
    std::erase_if(best.dialect.places, is_hex);
  }
  return best;
}

// A reading that finds more columns wins unless it fails on most rows, so that a damaged line is
// reported instead of changing the separator.
bool Beats(const Candidate& a, const Candidate& b) {
  // Among readings that all fail, spaces find many columns only by cutting up the real ones.
  if (a.sound == 0 && b.sound == 0 && b.width() > 1) return false;
  if (a.sound == 0 || b.sound == 0 || (a.width() > 1) == (b.width() > 1)) {
    return std::tuple(a.sound, a.width()) > std::tuple(b.sound, b.width());
  }
  return a.width() > 1 ? 2 * a.sound >= b.sound : a.sound > 2 * b.sound;
}

// For a table of lines such as "1,5" or "5 300": whether each is one number.
absl::StatusOr<bool> IsOneColumn(std::string_view text, const Candidate& cut) {
  const char separator = cut.dialect.separator;
  // No whole number is written as -0, as 05 or with a negative exponent.
  static const RE2 kOne(R"(^-0,|[, ]0\d|,.*-)");
  static const RE2 kSeveral(R"(^0\d.*,|,.*\.)");
  Records records(text, '\n');
  Record record;
  Record first;
  std::string_view heading;
  bool one = false;
  for (int i = 0; i < kRecordsSampled && records.Next(record); ++i) {
    if (KindOf(record[0]) != CellKind::kNumber) {
      if (first.line == 0) heading = record[0];
    } else if (absl::StrContains(record[0], separator) && !record.comment) {
      if (separator == ',' && RE2::PartialMatch(record[0], kSeveral)) return false;
      one |= RE2::PartialMatch(record[0], kOne);
      if (first.line == 0) first = record;
    }
  }
  Records(heading, separator).Next(record);
  if (one || first.line == 0 || (!heading.empty() && record.cells.size() == cut.width()))
    return one;
  return Unreadable("line ", first.line, ": ", Quoted(first[0]),
                    " may be one number or several; give --separator ';' for one, or --separator '",
                    std::string(1, separator), "' for several");
}

}  // namespace

absl::StatusOr<Dialect> FindDialect(std::string_view text, const Source& source) {
  Candidate best;
  std::string_view start = absl::StripPrefix(text, "\"");
  if (source.separator) {
    best = TrySeparator(text, *source.separator);
  } else if (absl::ConsumePrefix(&start, "sep=") && start.find_first_of(",;\t| ") == 0) {
    best = TrySeparator(text, start[0]);
  } else {
    const Candidate uncut = best = TrySeparator(text, ';');
    for (const char separator : {'\t', ',', '|', ' '}) {
      Candidate candidate = TrySeparator(text, separator);
      if (best.alike == 0 || Beats(candidate, best)) best = std::move(candidate);
    }
    const bool commas = best.dialect.separator == ',' && best.width() == 2;
    const bool spaces = best.dialect.separator == ' ' && best.width() > 1;
    if ((commas || spaces) && uncut.sound >= best.sound) {
      bool one = source.decimal == ',';
      if (spaces || !source.decimal) {
        ABSL_ASSIGN_OR_RETURN(one, IsOneColumn(text, best));
      }
      if (one) best = uncut;
    }
  }
  if (best.alike == 0) return Unreadable("it is text, but has no column of numbers");
  return best.dialect;
}

absl::StatusOr<char> FindDecimalMark(Records records, const Dialect& dialect) {
  // Semicolons between columns go with decimal commas, and the rest with points.
  const bool commas_usual = dialect.separator == ';' && dialect.places.size() > 1;
  absl::Status doubt;
  char likely = '.';
  for (Record record; records.Next(record);) {
    for (const Dialect::Place& place : dialect.places) {
      const std::string_view cell = record[place.cell];
      if (record.comment || cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool point = ParseNumber(cell, '.').has_value();
      const bool comma = ParseNumber(cell, ',').has_value();
      if (point != comma) return point ? '.' : ',';
      if (!point) continue;
      likely = absl::StrContains(cell, ',') ? ',' : '.';
      if ((likely == ',') != commas_usual && doubt.ok()) {
        doubt = Unreadable("line ", record.line, ", column ", place.cell + 1, ": the mark in ",
                           Quoted(cell),
                           " may set off decimals or thousands; give --decimal . or --decimal ,");
      }
    }
  }
  ABSL_RETURN_IF_ERROR(doubt);
  return likely;
}

}  // namespace spectrad::cli
