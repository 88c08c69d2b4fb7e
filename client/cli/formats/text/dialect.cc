#include "client/cli/formats/text/dialect.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/reader.h"
#include "client/cli/formats/text/cell.h"

namespace spectrad::cli {
namespace {

// Enough to outnumber any title.
constexpr int kRecordsSampled = 2000;

struct Candidate {
  Dialect dialect;
  // The records that have just the dialect's columns, and those of them with nothing spoiled.
  int alike = 0;
  int sound = 0;
};

Candidate TrySeparator(std::string_view text, char separator) {
  std::map<std::vector<std::size_t>, Candidate> patterns;
  Candidate best;
  Records records(text, separator);
  Record record;
  for (int i = 0; i < kRecordsSampled && records.Next(record); ++i) {
    if (record.comment) continue;
    std::vector<std::size_t> columns;
    bool sound = true;
    for (std::size_t column = 0; column < record.cells.size(); ++column) {
      const CellKind kind = KindOf(record[column], records.spaced());
      // Between spaces, a word may be the unit of the number before it.
      if (kind == CellKind::kSpoiled || (kind == CellKind::kText && separator == ' '))
        sound = false;
      if (kind != CellKind::kEmpty && kind != CellKind::kText) columns.push_back(column);
    }
    if (columns.empty()) continue;
    Candidate& pattern = patterns[columns];
    pattern.dialect = {separator, std::move(columns)};
    ++pattern.alike;
    pattern.sound += sound;
    if (pattern.alike >= best.alike) best = pattern;
  }
  return best;
}

// A reading that finds more columns wins unless it fails on most records, so that a damaged line
// is reported instead of changing the separator.
bool Beats(const Candidate& a, const Candidate& b) {
  const std::size_t a_width = a.dialect.columns.size();
  const std::size_t b_width = b.dialect.columns.size();
  // Among readings that all fail, spaces find many columns only by cutting up the real ones.
  if (a.sound == 0 && b.sound == 0 && b_width > 1) return false;
  if (a.sound == 0 || b.sound == 0 || a_width == b_width) {
    return std::tuple(a.sound, a_width) > std::tuple(b.sound, b_width);
  }
  if (std::min(a_width, b_width) > 1)
    return std::tuple(a.sound, a_width) > std::tuple(b.sound, b_width);
  return a_width > b_width ? 2 * a.sound >= b.sound : a.sound > 2 * b.sound;
}

// For a table whose commas may be separators or decimal marks: the separator, if anything tells.
absl::StatusOr<char> SettleCommas(std::string_view text) {
  Records records(text, '\n');
  Record record;
  Record first_pair;
  std::string_view heading;
  bool fractions = false;
  for (int i = 0; i < kRecordsSampled && records.Next(record); ++i) {
    const std::string_view line = record[0];
    const std::size_t comma = line.find(',');
    if (!ParseNumber(line.substr(0, comma), '.', false)) {
      if (first_pair.line == 0) heading = line;
      continue;
    }
    if (comma == std::string_view::npos || record.comment) continue;
    const std::string_view left = line.substr(0, comma);
    const std::string_view right = line.substr(comma + 1);
    const bool padded = left.size() > 1 && left[0] == '0';
    if (padded || absl::StrContains(line, '.') || !ParseNumber(line, ',', false)) return ',';
    // No whole number is written as -0, as 05 or with a negative exponent.
    fractions |= left == "-0" || absl::StrContains(right, '-') ||
                 (right.size() > 1 && right[0] == '0' && absl::ascii_isdigit(right[1]));
    if (first_pair.line == 0) first_pair = record;
  }
  if (fractions) return ';';
  Record names;
  if (first_pair.line == 0 || (Records(heading, ',').Next(names) && names.cells.size() == 2)) {
    return ',';
  }
  return Unreadable("line ", first_pair.line, ": ", Quoted(first_pair[0]),
                    " may be one number or two; add the first line \"sep=;\" if the comma is a "
                    "decimal mark, or \"sep=,\" if it parts columns");
}

// For a table whose spaces may part columns or set off thousands: the separator, if anything tells.
absl::StatusOr<char> SettleSpaces(std::string_view text, std::size_t width) {
  Records records(text, '\n');
  Record record;
  Record first_group;
  std::string_view heading;
  for (int i = 0; i < kRecordsSampled && records.Next(record); ++i) {
    const std::string_view line = record[0];
    if (KindOf(line, true) != CellKind::kNumber) {
      if (first_group.line == 0) heading = line;
      continue;
    }
    const std::size_t space = line.find(' ');
    if (space == std::string_view::npos || record.comment) continue;
    // No number is written as 030.
    if (line[space + 1] == '0') return ';';
    if (first_group.line == 0) first_group = record;
  }
  Record names;
  if (first_group.line == 0 || (Records(heading, ' ').Next(names) && names.cells.size() == width)) {
    return ' ';
  }
  return Unreadable("line ", first_group.line, ": ", Quoted(first_group[0]),
                    " may be one number or several; add the first line \"sep=;\" if the space sets "
                    "off thousands, or a heading for each column");
}

}  // namespace

absl::StatusOr<Dialect> FindDialect(std::string_view text) {
  Candidate best;
  std::string_view start = absl::StripPrefix(text, "\"");
  if (absl::ConsumePrefix(&start, "sep=") && start.find_first_of(",;\t| ") == 0) {
    best = TrySeparator(text, start[0]);
  } else {
    for (const char separator : {';', '\t', ',', '|', ' '}) {
      Candidate candidate = TrySeparator(text, separator);
      if (best.alike == 0 || Beats(candidate, best)) best = std::move(candidate);
    }
    const std::vector<std::size_t> pair = {0, 1};
    if (best.dialect.separator == ',' && best.dialect.columns == pair &&
        TrySeparator(text, ';').sound >= best.sound) {
      const absl::StatusOr<char> separator = SettleCommas(text);
      if (!separator.ok()) return separator.status();
      best = TrySeparator(text, *separator);
    } else if (best.dialect.separator == ' ' && best.dialect.columns.size() > 1 &&
               TrySeparator(text, ';').sound >= best.sound) {
      const absl::StatusOr<char> separator = SettleSpaces(text, best.dialect.columns.size());
      if (!separator.ok()) return separator.status();
      best = TrySeparator(text, *separator);
    }
  }
  if (best.alike == 0) return Unreadable("it is text, but has no column of numbers");
  return best.dialect;
}

absl::StatusOr<char> FindDecimalMark(Records records, const std::vector<std::size_t>& columns) {
  // Semicolons between columns go with decimal commas, and the rest with points.
  const bool commas_usual = records.separator() == ';' && columns.size() > 1;
  absl::Status doubt;
  char likely = '.';
  for (Record record; records.Next(record);) {
    if (record.comment) continue;
    for (const std::size_t column : columns) {
      const std::string_view cell = record[column];
      if (cell.find_first_of(".,") == std::string_view::npos) continue;
      const bool point = ParseNumber(cell, '.', records.spaced()).has_value();
      const bool comma = ParseNumber(cell, ',', records.spaced()).has_value();
      if (point != comma) return point ? '.' : ',';
      if (!point) continue;
      likely = absl::StrContains(cell, ',') ? ',' : '.';
      if ((likely == ',') != commas_usual && doubt.ok()) {
        doubt = Unreadable("line ", record.line, ", column ", column + 1, ": the mark in ",
                           Quoted(cell),
                           " may set off decimals or thousands; save the numbers without a "
                           "thousands separator, or with more decimals");
      }
    }
  }
  if (!doubt.ok()) return doubt;
  return likely;
}

}  // namespace spectrad::cli
