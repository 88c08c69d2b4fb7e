// Text cut into records and cells.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace spectrad::cli {

struct Record {
  // Counted from 1.
  std::int64_t line = 0;
  // Without spaces or quotation marks around them, and without empty ones at the end.
  std::vector<std::string_view> cells;
  // It starts with '#', which the first cell leaves out.
  bool comment = false;
  // No space follows that '#'.
  bool tight = false;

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

  // Whether a space inside a cell may set off thousands.
  bool spaced() const { return separator_ == ';' || separator_ == '\t'; }
  char separator() const { return separator_; }

 private:
  void SkipSpaces();
  bool EndsCell(char c) const;
  std::string_view TakeCell();

  std::string_view rest_;
  char separator_;
  std::int64_t line_ = 1;
  bool quoted_ = false;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TEXT_RECORDS_H_
