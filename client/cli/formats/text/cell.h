// What one cell of a table says.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_

#include <optional>
#include <string_view>

namespace spectrad::cli {

// A finite number whose decimal mark is `mark`, a point or a comma. The other of the two, a
// no-break space or an apostrophe may set off groups of three digits, and with `spaced` a space.
std::optional<double> ParseNumber(std::string_view cell, char mark, bool spaced);

struct Stamp {
  double seconds = 0;
  // With an ISO 8601 date, `seconds` count from 1970. Otherwise they count from midnight: a date
  // such as 01/02/2024 is ambiguous, and is passed over.
  bool dated = false;
};

// A time of day, an ISO 8601 date, or a date and a time.
std::optional<Stamp> ParseStamp(std::string_view cell);

enum class CellKind {
  kEmpty,
  kText,
  kNumber,
  kStamp,
  // Meant as a number, but not one: "1.5 V", "(3)", "n/a", "#DIV/0!".
  kSpoiled,
};

CellKind KindOf(std::string_view cell, bool spaced);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_CELL_H_
