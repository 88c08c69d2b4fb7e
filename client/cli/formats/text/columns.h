// The columns of numbers in a table, with their headings.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_COLUMNS_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_COLUMNS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/text/cell.h"

namespace spectrad::cli {

struct Column {
  // Counted from 1.
  std::size_t number = 0;
  // As the file has them, or empty. The unit comes from a row of units.
  std::string name;
  std::string unit;
  // The cells are times of day or dates, and `values` are seconds since midnight.
  bool stamps = false;
  std::vector<double> values;
  // Of stamps: one for each value, or none.
  std::vector<Date> dates;
  // Of stamps: whether any has a time of day, and whether all are like 12:03.
  bool clocks = false;
  bool two_fields = true;
};

struct Columns {
  // At least one, and all as long as `lines`, which is not empty.
  std::vector<Column> columns;
  // Where each sample is in the file.
  std::vector<std::int64_t> lines;
  // If the rows above the numbers state it.
  std::optional<double> rate;
  // The file has a signal on each line, so `lines` count its columns and Column::number its lines.
  bool sideways = false;
};

// Passes over titles, comments, blank rows, a closing remark or total, and columns of words. Any
// other cell that is not a number is an error, which gives its line and column.
absl::StatusOr<Columns> ReadColumns(std::string_view text);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_COLUMNS_H_
