// The columns of numbers in a text, and the steps that leave only its channels.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TABLE_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/recording.h"
#include "client/cli/formats/text/cell.h"

namespace spectrad::cli {

struct Column {
  // Counted from 1.
  std::size_t number = 0;
  // As the file has them, or empty. The unit comes from the row below the names.
  std::string name;
  std::string unit;
  // If a setting above the numbers has a value for each column.
  std::optional<double> rate;
  // The cells are times of day or dates, and `values` are seconds since midnight.
  bool stamps = false;
  std::vector<double> values;
  // Of stamps: the dates of those that have one, whether any has a time of day, and whether all are
  // like 12:03.
  std::vector<Date> dates;
  bool clocks = false;
  bool two_fields = true;
  // The first cell that cannot be read, with its place. It matters only if the column is used.
  absl::Status fault;
};

struct Table {
  // At least one, and all as long as `lines`, which is not empty.
  std::vector<Column> columns = {};
  // Where each sample is in the file.
  std::vector<std::int64_t> lines = {};
  // If the rows above the numbers state it.
  std::optional<double> rate = {};
  // The file has a signal on each line, so `lines` count its columns and Column::number its lines.
  bool sideways = false;
  // It is an array, which has rows for lines.
  bool array = false;
  std::vector<std::string> notes = {};

  // What the user calls a line of the file, or else a column.
  const char* WordFor(bool line) const { return !line ? "column " : array ? "row " : "line "; }
};

// Passes over titles, comments, blank rows, closing rows, and columns of words.
absl::StatusOr<Table> ReadTable(std::string_view text, const Source& source);

// Leaves only the channels in `table`, sets its rate from a column of time, and notes each guess.
// Times that give no rate are an error, unless `source` or the table states one.
absl::Status KeepChannels(Table& table, const Source& source);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_TABLE_H_
