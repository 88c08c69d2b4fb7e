#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_LINES_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_LINES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/output/result.h"

namespace spectrad::cli {

struct Cell {
  std::string text;
  bool is_number = true;
};

// The fewest digits that read back as `number`, without an exponent.
std::string PlainDigits(double number);

// A part as a table: a line for each element, time after time and row after row. Unfilled places
// of peaks get no line. `part` and `layout` must outlive it.
class Lines {
 public:
  // `rounded` shortens hertz and seconds to their scale's decimals.
  Lines(const Part& part, const Layout& layout, bool rounded);

  std::vector<std::string> Headings() const;
  std::int64_t count() const { return count_; }
  std::vector<Cell> At(std::int64_t line) const;

 private:
  Cell RowCell(std::int64_t row) const;
  Cell Reading(const Scale& scale, double place) const;

  const Part& part_;
  const Layout& layout_;
  bool rounded_;
  Grid grid_;
  std::int64_t count_;
  // For peaks, the lines that are left.
  std::vector<std::int64_t> filled_;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_LINES_H_
