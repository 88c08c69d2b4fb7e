// The whole table, as CSV or as JSON.

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/formats/formats.h"
#include "client/cli/output/lines.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {
namespace {

// An apostrophe keeps a spreadsheet from taking the text for a formula. One that expects semicolons
// starts a new cell at each, whatever the quotation marks say.
std::string CsvText(std::string_view text) {
  std::string cell = "\"";
  bool starts_cell = true;
  for (const char c : text) {
    if (starts_cell && absl::StrContains("=+-@", c)) cell += '\'';
    if (c != ' ' && c != '"') starts_cell = c == ';' || c == ',';
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell + '"';
}

// `text` is printable, so it has no control characters.
std::string JsonText(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

// JSON has neither "nan" nor "inf".
std::string JsonValue(const Cell& cell) {
  if (!cell.is_number) return JsonText(cell.text);
  return absl::StrContains(cell.text, 'n') ? "null" : cell.text;
}

class TableSink : public FileSink {
 public:
  using FileSink::FileSink;

  absl::Status Add(const Part& part) override {
    constexpr std::size_t kBytesAtOnce = 1 << 20;
    const Lines lines(part, layout_, /*rounded=*/false);
    const std::vector<std::string> headings = lines.Headings();
    std::string text = summary_.empty() ? Opening(headings) : "";
    summary_.Add(part);
    for (std::int64_t line = 0; line < lines.count(); ++line) {
      json_ ? AppendJson(headings, lines.At(line), text) : AppendCsv(lines.At(line), text);
      if (text.size() > kBytesAtOnce) {
        ABSL_RETURN_IF_ERROR(draft_->Append(std::exchange(text, "")));
      }
    }
    return draft_->Append(text);
  }

  absl::Status Finish() override {
    ABSL_RETURN_IF_ERROR(draft_->Append(json_ ? "\n]}\n" : ""));
    return FileSink::Finish();
  }

 private:
  std::string Opening(const std::vector<std::string>& headings) const {
    if (!json_) return absl::StrJoin(headings, ",") + "\n";
    const auto hertz = [](std::optional<double> x) { return x ? PlainDigits(*x) : "null"; };
    return absl::StrCat("{\"source\": ", JsonText(layout_.source),
                        ", \"rate\": ", hertz(layout_.rate),
                        ", \"center\": ", hertz(layout_.center), ", \"table\": [");
  }

  static void AppendCsv(const std::vector<Cell>& cells, std::string& text) {
    for (const Cell& cell : cells) {
      text += cell.is_number ? cell.text : CsvText(cell.text);
      text += ',';
    }
    text.back() = '\n';
  }

  void AppendJson(const std::vector<std::string>& headings, const std::vector<Cell>& cells,
                  std::string& text) {
    text += std::exchange(has_lines_, true) ? ",\n{" : "\n{";
    for (std::size_t i = 0; i < cells.size(); ++i) {
      absl::StrAppend(&text, i == 0 ? "\"" : ", \"", headings[i], "\": ", JsonValue(cells[i]));
    }
    text += '}';
  }

  bool json_ = ExtensionOf(draft_->path()) == "json";
  bool has_lines_ = false;
};

}  // namespace

std::unique_ptr<Sink> MakeTableSink(std::unique_ptr<Draft> draft, const Layout& layout) {
  return std::make_unique<TableSink>(std::move(draft), layout);
}

}  // namespace spectrad::cli
