// Text cut into records and cells, and how to find the way to cut it.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "client/cli/formats/recording.h"
namespace spectrad::cli {

struct Record {
  // Counted from 1.
  std::int64_t line = 0;
  // Without spaces or quotation marks around them, and without empty ones at the end.
  std::vector<std::string_view> cells;
  // The number of cells, with those empty ones.
  std::size_t width = 0;
  // It starts with '#', which the first cell leaves out.
  bool comment = false;
  // The text ends here without a line ending.
  bool unterminated = false;

  std::string_view operator[](std::size_t column) const {
    return column < cells.size() ? cells[column] : std::string_view();
  }
};

// The records of `text`, which must outlive them. Lines end in LF, CRLF or CR, and blank ones are
// skipped.
class Records {
 public:
  // A `separator` of ' ' stands for any run of spaces and tabs.
  Records(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // False at the end.
  bool Next(Record& record);

 private:
  void SkipSpaces();
  bool EndsCell(char c) const;
  std::string_view TakeCell();

  std::string_view rest_;
  char separator_;
  std::int64_t line_ = 1;
  bool quoted_ = false;
};

// What most rows of a table have in common.
struct Dialect {
  struct Place {
    std::size_t cell;
    bool stamps;
    auto operator<=>(const Place&) const = default;
  };

  char separator = ',';
  // The cells that hold a number or a time, in rising order. Not empty.
  std::vector<Place> places;
  // The first cell holds a word.
  bool labelled = false;
};

// Follows `source` or a first line such as "sep=;", and otherwise takes the separator that makes
// most rows alike. Refuses a table in which each line could be one number or several.
absl::StatusOr<Dialect> FindDialect(std::string_view text, const Source& source);

// '.' or ',', from the first number that can be read in only one way. Without one, a number such as
// 1,234 is refused unless the separator settles it.
absl::StatusOr<char> FindDecimalMark(Records records, const Dialect& dialect);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_
