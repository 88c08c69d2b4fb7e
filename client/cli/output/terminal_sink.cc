// A table, with its middle left out if it is long, and a plot.

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/output/lines.h"
#include "client/cli/output/plot/chart.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {
namespace {

// A selection's size is what the user asked to see, so more of it is shown.
constexpr std::int64_t kMaxLines = 32;
constexpr std::int64_t kMaxSelectionLines = 1000;
constexpr std::int64_t kLinesAtEachEnd = 8;

using Cells = std::vector<Cell>;

std::size_t WidthOf(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

std::string AlignRight(const std::vector<Cells>& lines) {
  std::vector<std::size_t> widths(lines.front().size());
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      widths[i] = std::max(widths[i], WidthOf(cells[i].text));
    }
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      text.append(widths[i] + 2 - WidthOf(cells[i].text), ' ').append(cells[i].text);
    }
    text += '\n';
  }
  return text;
}

int TerminalWidth() {
  winsize size = {};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool LocaleIsUtf8() {
  for (const char* variable : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* locale = std::getenv(variable);
    if (locale != nullptr && *locale != '\0') return absl::StrContainsIgnoreCase(locale, "utf");
  }
  return false;
}

class TerminalSink : public Sink {
 public:
  explicit TerminalSink(Layout layout) : layout_(std::move(layout)), page_(layout_) {}

  absl::Status Add(const Part& part) override {
    const Lines lines(part, layout_, /*rounded=*/true);
    page_.summary.Add(part);
    page_.chart.Add(part);
    page_.headings = lines.Headings();
    page_.peaks = part.positions.has_value();
    const std::int64_t most = part.indices ? kMaxSelectionLines : kMaxLines;
    for (std::int64_t i = 0; i < lines.count() && page_.count + i < most; ++i) {
      page_.first.push_back(lines.At(i));
    }
    for (std::int64_t i = std::max<std::int64_t>(0, lines.count() - kLinesAtEachEnd);
         i < lines.count(); ++i) {
      page_.last.push_back(lines.At(i));
      if (std::ssize(page_.last) > kLinesAtEachEnd) page_.last.pop_front();
    }
    page_.count += lines.count();
    return absl::OkStatus();
  }

  absl::Status Report() override { return Show(std::exchange(reported_, true) ? "\n" : ""); }
  absl::Status Finish() override { return Show(page_.summary.ToString() + "\n"); }

 private:
  // What has been added and not yet shown.
  struct Page {
    explicit Page(const Layout& layout) : chart(layout) {}

    Summary summary;
    Chart chart;
    std::vector<std::string> headings;
    bool peaks = false;
    std::int64_t count = 0;
    std::vector<Cells> first;
    std::deque<Cells> last;
  };

  absl::Status Show(std::string text) {
    if (page_.summary.empty()) return absl::OkStatus();
    const Page page = std::exchange(page_, Page(layout_));
    const bool elided = page.count > std::ssize(page.first);
    std::vector<Cells> lines(1);
    for (const std::string& heading : page.headings) lines[0].push_back({heading});
    lines.insert(lines.end(), page.first.begin(),
                 elided ? page.first.begin() + kLinesAtEachEnd : page.first.end());
    if (elided) {
      lines.emplace_back(page.headings.size(), Cell{"..."});
      lines.insert(lines.end(), page.last.begin(), page.last.end());
    }
    text += page.count > 0 ? AlignRight(lines) : page.peaks ? "no peaks\n" : "";
    if (elided) {
      absl::StrAppend(&text, page.count - 2 * kLinesAtEachEnd, " of ", page.count,
                      " lines left out; -o FILE.csv saves them all\n");
    }
    // A whole table in a pipe is probably for a program.
    if (elided || isatty(STDOUT_FILENO) != 0) {
      text += PlotAsText(page.chart, TerminalWidth(), LocaleIsUtf8());
    }
    return Print(text);
  }

  Layout layout_;
  Page page_;
  bool reported_ = false;
};

}  // namespace

std::unique_ptr<Sink> MakeTerminalSink(const Layout& layout) {
  return std::make_unique<TerminalSink>(layout);
}

}  // namespace spectrad::cli
