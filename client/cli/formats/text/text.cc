#include <iconv.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/text/heading.h"
#include "client/cli/formats/text/table.h"

namespace spectrad::cli {
namespace {

bool IsUtf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

absl::StatusOr<std::string> FromUtf16(std::string& bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return Unreadable("iconv lacks UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) return Unreadable("its UTF-16 is damaged at byte ", from - bytes.data());
  text.resize(to - text.data());
  return text;
}

// Keeps only the columns that are headed as I and Q, in pairs, if there are any.
bool KeepIqPairs(Table& table) {
  std::vector<Column> pairs;
  std::vector<Column>& columns = table.columns;
  for (std::size_t i = 0; i + 1 < columns.size(); ++i) {
    const bool swapped = NameIqPair(columns[i + 1].name, columns[i].name);
    if (!swapped && !NameIqPair(columns[i].name, columns[i + 1].name)) continue;
    pairs.push_back(std::move(columns[i + swapped]));
    pairs.push_back(std::move(columns[i + !swapped]));
    ++i;
  }
  if (pairs.empty()) return false;
  if (pairs.size() < columns.size()) {
    table.notes.emplace_back("only the columns of I and Q are read; see --columns and --no-iq");
  }
  columns = std::move(pairs);
  return true;
}

}  // namespace

bool IsText(std::string_view head) {
  if (IsUtf16(head)) return true;
  // Raw samples of a quiet radio are all near 0 or 127, and have hardly any digits.
  const auto controls = std::ranges::count_if(
      head, [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); });
  return controls <= std::ssize(head) / 32 + 4 && head.substr(0, 16).find('\0') == head.npos;
}

OpenedReader OpenText(std::string text, const Source& source) {
  if (IsUtf16(text)) {
    ABSL_ASSIGN_OR_RETURN(text, FromUtf16(text));
  }
  // Loggers pad their files with zeros, and DOS ended them with ^Z.
  text.resize(text.find_last_not_of(std::string_view("\0\x1a", 2)) + 1);
  ABSL_ASSIGN_OR_RETURN(Table table, ReadTable(absl::StripPrefix(text, "\xef\xbb\xbf"), source));
  ABSL_RETURN_IF_ERROR(KeepChannels(table, source));
  Signal signal = {.rate = table.rate, .iq = source.iq != false && KeepIqPairs(table)};
  signal.notes = std::move(table.notes);
  std::vector<Column>& channels = table.columns;
  const bool named = std::ranges::any_of(channels, [](const Column& c) { return !c.name.empty(); });
  signal.length = channels[0].values.size();
  signal.rows = RowsFor(std::ssize(channels));
  text.clear();
  for (const Column& channel : channels) {
    if (named && channels.size() > 1) signal.names.push_back(Printable(channel.name, 100));
    text.append(reinterpret_cast<const char*>(channel.values.data()), 8 * channel.values.size());
  }
  Packing packing = {
      .encoding = {Encoding::kFloat, 8}, .interleaved = false, .first = {0, text.size()}};
  return OpenPacked(Input::Of(std::move(text)), std::move(packing), std::move(signal));
}

}  // namespace spectrad::cli
