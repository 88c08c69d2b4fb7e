// Works out how a table is written: its separator, where its numbers are, and their decimal mark.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_DIALECT_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_DIALECT_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/text/records.h"

namespace spectrad::cli {

struct Dialect {
  char separator = ',';
  // The cells that hold a number or a time in most records, in rising order. Not empty.
  std::vector<std::size_t> columns;
};

// Follows a first line such as "sep=;", and otherwise takes the separator that makes most records
// alike. Refuses a table that could be one column with decimal commas or two of whole numbers.
absl::StatusOr<Dialect> FindDialect(std::string_view text);

// '.' or ',', from the first number in `columns` that can be read in only one way. Without one, a
// number such as 1,234 is refused unless the separator settles it.
absl::StatusOr<char> FindDecimalMark(Records records, const std::vector<std::size_t>& columns);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_DIALECT_H_
