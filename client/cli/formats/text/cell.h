// What one cell of a table says.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_

#include <array>
#include <optional>
#include <string_view>

namespace spectrad::cli {

// A number, perhaps NaN or infinite, whose decimal mark is `mark`: a point or a comma. The other of
// the two, a space or an apostrophe may set off groups of three digits.
std::optional<double> ParseNumber(std::string_view cell, char mark);

// Days since 1970 if the fields are day-month-year, month-day-year and year-month-day. NaN for an
// order that cannot be meant.
using Date = std::array<double, 3>;

// Days since 1970, or NaN if there is no such day.
double DayNumber(int year, int month, int day);

// A time of day, a date, or both.
struct Stamp {
  std::optional<Date> date;
  // Seconds since midnight.
  std::optional<double> clock;
  // The clock is like 12:03, which is taken as hours and minutes.
  bool two_fields = false;
};

std::optional<Stamp> ParseStamp(std::string_view cell);

enum class CellKind {
  kEmpty,
  kWord,
  kNumber,
  kStamp,
  // Meant as a number, but not one: "1.5 V", "(3)", "#DIV/0!".
  kSpoiled,
};

CellKind KindOf(std::string_view cell);

// Whether `text` starts with a spreadsheet's error, such as #N/A or ####, and not with a comment.
bool StartsWithError(std::string_view text);

bool IsHexadecimal(std::string_view cell);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_
