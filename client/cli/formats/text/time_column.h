// Tells the columns that say when a sample was taken from those that hold samples.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TIME_COLUMN_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TIME_COLUMN_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/text/columns.h"

namespace spectrad::cli {

// In lower case: "elapsedTime (mS)" has elapsed, time and ms.
std::vector<std::string> WordsOf(std::string_view heading);

// The length of a unit of time such as "ms" or "(Seconds)".
std::optional<double> SecondsIn(std::string_view unit);

// Whether a heading starts as in "Time (ms)".
bool NamesTime(std::string_view heading);

// The number of fewest digits within a relative `error` of `rate`.
double RoundRate(double rate, double error);

// Removes the columns of time and of sample numbers, and sets the rate from time. Times that are
// uneven or in an unknown unit are an error, unless the caller `knows_rate`. Returns a note if a
// column without a heading was taken for one of them or a clock was in doubt, or else an empty
// string.
absl::StatusOr<std::string> TakeTimeColumns(Columns& table, bool knows_rate);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TIME_COLUMN_H_
