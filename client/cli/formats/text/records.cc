#include "client/cli/formats/text/records.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/text/cell.h"

namespace spectrad::cli {
namespace {

// A quotation mark that is not closed this soon is an ordinary character.
constexpr std::size_t kMaxQuotedBytes = 1024;

bool EndsLine(char c) { return c == '\n' || c == '\r'; }

bool StartsComment(std::string_view text) {
  return text.starts_with('#') && !StartsWithError(text);
}

std::string_view TrimCell(std::string_view cell) {
  if (cell.size() > 1 && cell[0] == '\'' && cell.back() == '\'')
    cell = cell.substr(1, cell.size() - 2);
  do {
    cell = absl::StripAsciiWhitespace(cell);
  } while (absl::ConsumePrefix(&cell, "\u00a0") || absl::ConsumeSuffix(&cell, "\u00a0"));
  return cell;
}

}  // namespace

void Records::SkipSpaces() {
  while (rest_.starts_with(' ') || (rest_.starts_with('\t') && separator_ != '\t')) {
    rest_.remove_prefix(1);
  }
}

bool Records::EndsCell(char c) const {
  return c == separator_ || EndsLine(c) || (separator_ == ' ' && c == '\t');
}

std::string_view Records::TakeCell() {
  if (rest_.starts_with('"')) {
    const std::string_view near = rest_.substr(0, kMaxQuotedBytes);
    std::size_t close = near.find('"', 1);
    while (close != std::string_view::npos && near.substr(close).starts_with("\"\"")) {
      close = near.find('"', close + 2);
    }
    if (close != std::string_view::npos) {
      const std::string_view whole = rest_;
      rest_.remove_prefix(close + 1);
      if (separator_ != ' ') SkipSpaces();
      if (rest_.empty() || EndsCell(rest_[0])) {
        const std::string_view cell = near.substr(1, close - 1);
        line_ += std::ranges::count(cell, '\n');
        quoted_ = true;
        return TrimCell(cell);
      }
      rest_ = whole;
    }
  }
  std::size_t end = 0;
  // In a heading such as "Time (s)", the unit belongs to the name.
  const auto before_unit = [&] {
    return separator_ == ' ' && end > 0 && absl::ascii_isalpha(rest_[0]) &&
           (rest_.substr(end).starts_with(" (") || rest_.substr(end).starts_with(" ["));
  };
  while (end < rest_.size() && (!EndsCell(rest_[end]) || before_unit())) ++end;
  const std::string_view cell = rest_.substr(0, end);
  rest_.remove_prefix(end);
  return TrimCell(cell);
}

bool Records::Next(Record& record) {
  while (!rest_.empty()) {
    record.line = line_;
    record.cells.clear();
    quoted_ = false;
    SkipSpaces();
    record.comment = StartsComment(rest_);
    if (record.comment) rest_.remove_prefix(1);
    while (true) {
      SkipSpaces();
      if (separator_ == ' ' && !record.comment && StartsComment(rest_)) {
        rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_of("\r\n")));
      }
      record.cells.push_back(TakeCell());
      if (rest_.empty() || EndsLine(rest_[0])) break;
      rest_.remove_prefix(1);
    }
    record.width = record.cells.size();
    record.unterminated = rest_.empty();
    absl::ConsumePrefix(&rest_, "\r");
    absl::ConsumePrefix(&rest_, "\n");
    ++line_;
    // A lone "" is how a missing value is written in a table of one column.
    if (quoted_ && record.cells.size() == 1) return true;
    while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
    if (!record.cells.empty()) return true;
  }
  return false;
}

}  // namespace spectrad::cli
