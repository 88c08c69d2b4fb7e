// The few words of a table that matter: those for time, its units, the rate, I/Q and totals.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_HEADING_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_HEADING_H_

#include <optional>
#include <string_view>

#include "client/cli/formats/text/records.h"

namespace spectrad::cli {

// What a column's heading, with its unit, says about time.
struct TimeHeading {
  // It has a word such as "time", as in "Rise time".
  bool names_time = false;
  // It says nothing else, as in "Time (ms)" or "seconds".
  bool only_time = false;
  // It is "t", or ends in a unit of time.
  bool hints_time = false;
  // In seconds.
  std::optional<double> unit;
  // It gives a unit that is not one of those known, as in "(ticks)" or "(10 ms)".
  bool other_unit = false;
};

TimeHeading ReadTimeHeading(std::string_view heading);

// Whether a cell is a unit in brackets, a unit of time, a dash or a type of number.
bool IsUnit(std::string_view cell);

// Whether a cell labels a total or a mean, or `after_total` another statistic.
bool NamesTotal(std::string_view cell, bool after_total);

// Whether two headings differ only as I does from Q, or real from imaginary.
bool NameIqPair(std::string_view i, std::string_view q);

// Samples per second, if `record` has a setting such as "Sample Rate (kHz): 48" or "Delta_X,1e-6",
// or the value of one that is named in the record `above`.
std::optional<double> RateIn(const Record& record, const Record& above, char mark);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_HEADING_H_
