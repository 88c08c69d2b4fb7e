#include "client/cli/formats/text/text.h"

#include <algorithm>
#include <cstring>
#include <cwchar>
#include <locale>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/text/columns.h"
#include "client/cli/formats/text/time_column.h"

namespace spectrad::cli {
namespace {

bool IsUtf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

absl::StatusOr<std::string> FromUtf16(std::string_view bytes) {
  const bool big_endian = bytes[0] == '\xfe';
  std::u16string units(bytes.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<std::uint8_t>(bytes[2 * i + !big_endian]) << 8 |
               static_cast<std::uint8_t>(bytes[2 * i + big_endian]);
  }
  std::u8string text(3 * units.size(), 0);
  std::mbstate_t state = {};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, units.data(), units.data() + units.size(), read, text.data(),
           text.data() + text.size(), written);
  if (2 * (read - units.data()) != std::ssize(bytes)) {
    return Unreadable("its UTF-16 is damaged at byte ", 2 * (read - units.data()));
  }
  return std::string(text.data(), written);
}

class TableReader : public Reader {
 public:
  TableReader(Signal signal, std::vector<Column> channels)
      : Reader(std::move(signal)), channels_(std::move(channels)) {}

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time /*deadline*/) override {
    const std::int64_t left = std::ssize(channels_[0].values) - done_;
    count = std::min(count, left);
    std::string bytes;
    bytes.reserve(channels_.size() * count * sizeof(double));
    for (const Column& channel : channels_) {
      bytes.append(reinterpret_cast<const char*>(channel.values.data() + done_),
                   count * sizeof(double));
    }
    done_ += count;
    ended_ = count == left;
    return BlockOf(count, std::move(bytes));
  }

 private:
  std::vector<Column> channels_;
  std::int64_t done_ = 0;
};

}  // namespace

bool IsText(std::string_view head) {
  if (IsUtf16(head)) return true;
  // Raw samples of a quiet radio are all near 0 or 127, and have hardly any digits.
  const auto controls = std::ranges::count_if(
      head, [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); });
  return controls <= std::ssize(head) / 32 + 4 && head.substr(0, 16).find('\0') == head.npos;
}

absl::StatusOr<std::unique_ptr<Reader>> OpenText(std::string text, bool knows_rate) {
  if (IsUtf16(text)) {
    ABSL_ASSIGN_OR_RETURN(text, FromUtf16(text));
  }
  ABSL_ASSIGN_OR_RETURN(Columns table, ReadColumns(absl::StripPrefix(text, "\xef\xbb\xbf")));
  Signal signal;
  ABSL_ASSIGN_OR_RETURN(signal.note, TakeTimeColumns(table, knows_rate));
  if (table.sideways) {
    absl::StrAppend(&signal.note, signal.note.empty() ? "" : "; ",
                    "each line is taken as a signal");
  }
  signal.rate = table.rate;
  std::vector<Column>& channels = table.columns;
  const bool named = std::ranges::any_of(channels, [](const Column& c) { return !c.name.empty(); });
  if (table.lines.size() == 1 && !named) {
    for (std::size_t i = 1; i < channels.size(); ++i) {
      channels[0].values.push_back(channels[i].values[0]);
    }
    channels.resize(1);
  }
  signal.length = channels[0].values.size();
  if (channels.size() > 1) {
    signal.rows = {std::ssize(channels)};
    for (const Column& channel : channels) {
      if (named) signal.names.push_back(Printable(channel.name, 100));
    }
  }
  return std::make_unique<TableReader>(std::move(signal), std::move(channels));
}

}  // namespace spectrad::cli
