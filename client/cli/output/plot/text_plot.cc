#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/output/plot/chart.h"

namespace spectrad::cli {
namespace {

constexpr int kPlotLines = 12;
constexpr int kGutter = 11;
constexpr int kMaxPlots = 4;

struct Marks {
  // By which halves of a character are filled: none, the lower, the upper, both.
  std::array<const char*, 4> halves;
  std::array<const char*, 5> shades;
};
constexpr Marks kUnicodeMarks = {{" ", "\u2584", "\u2580", "\u2588"},
                                 {" ", "\u2591", "\u2592", "\u2593", "\u2588"}};
constexpr Marks kAsciiMarks = {{" ", ".", "'", "#"}, {" ", ".", ":", "*", "#"}};

int CellOf(const Ruler& ruler, double value, int cells) {
  return std::min<int>(ruler.Fraction(value) * cells, cells - 1);
}

// Puts axes around `cells`, which are kPlotLines lines from the top.
std::string WithAxes(const std::string& heading, const std::vector<const char*>& cells,
                     const Ruler& across, const Ruler& up) {
  const int width = std::ssize(cells) / kPlotLines;
  std::vector<std::string> labels(kPlotLines);
  for (const Ruler::Tick& tick : up.Ticks(kPlotLines / 2)) {
    labels[kPlotLines - 1 - CellOf(up, tick.at, kPlotLines)] = tick.text;
  }
  std::string text = absl::StrCat("\n", heading, "\n");
  for (int y = 0; y < kPlotLines; ++y) {
    absl::StrAppendFormat(&text, "%*s %c", kGutter - 2, labels[y], labels[y].empty() ? '|' : '+');
    for (int x = 0; x < width; ++x) text += cells[y * width + x];
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  std::string axis = std::string(kGutter, ' ') + std::string(width, '-');
  std::string numbers;
  for (const Ruler::Tick& tick : across.Ticks(width / 8)) {
    const int x = kGutter + CellOf(across, tick.at, width);
    const int size = std::ssize(tick.text);
    const int start = std::min(x - size / 2, kGutter + width - size);
    if (start <= std::ssize(numbers)) continue;
    axis[x] = '+';
    numbers.resize(start, ' ');
    numbers += tick.text;
  }
  return absl::StrFormat("%s%s\n%s\n%*s\n", text, axis, numbers,
                         kGutter + (width + across.label.size()) / 2, across.label);
}

// Levels in decibels and selected elements are bars. The rest is the band that the signal covers.
std::vector<const char*> CellsOf(const Chart::Curve& curve, const Ruler& across, const Ruler& up,
                                 bool bars, int width, const Marks& marks) {
  constexpr int kHalves = 2 * kPlotLines;
  std::vector<int> low(width, kHalves);
  std::vector<int> high(width, -1);
  const auto cover = [&](int x, double level, bool bar) {
    if (std::isnan(level)) return;
    low[x] = bar ? 0 : std::min(low[x], CellOf(up, level, kHalves));
    high[x] = std::max(high[x], CellOf(up, level, kHalves));
  };
  for (std::size_t i = 0; i < curve.spans.size(); ++i) {
    const Chart::Span& span = curve.spans[i];
    const Chart::Span& next = curve.spans[std::min(i + 1, curve.spans.size() - 1)];
    const int x = CellOf(across, span.x, width);
    const int gap = CellOf(across, next.x, width) - x;
    cover(x, span.low, bars);
    cover(x, span.high, bars);
    for (int step = 1; step < gap; ++step) {
      cover(x + step, std::lerp(span.high, next.high, 1.0 * step / gap), bars);
    }
  }
  for (const Chart::Span& mark : curve.marks) cover(CellOf(across, mark.x, width), mark.high, true);
  std::vector<const char*> cells;
  for (int line = kPlotLines - 1; line >= 0; --line) {
    for (int x = 0; x < width; ++x) {
      const auto filled = [&](int half) { return low[x] <= half && half <= high[x]; };
      cells.push_back(marks.halves[filled(2 * line) + 2 * filled(2 * line + 1)]);
    }
  }
  return cells;
}

std::string Named(const std::string& name, const std::string& label) {
  return name.empty() ? label : absl::StrCat(name, ": ", label);
}

}  // namespace

std::string PlotAsText(const Chart& chart, int width, bool unicode) {
  const Marks& marks = unicode ? kUnicodeMarks : kAsciiMarks;
  width = std::clamp(width, 40, 140) - kGutter - 1;
  const Ruler places = chart.PlaceRuler();
  const Ruler levels = chart.LevelRuler();
  std::string text;
  if (chart.is_map()) {
    const int first_shade = chart.is_selection();
    const int shades = std::ssize(marks.shades) - first_shade;
    for (const Chart::Map& map : chart.maps()) {
      std::vector<const char*> cells;
      for (const double level : chart.Resample(map, width, kPlotLines)) {
        cells.push_back(
            marks.shades[std::isnan(level) ? 0 : first_shade + CellOf(levels, level, shades)]);
      }
      text += WithAxes(Named(map.name, places.label), cells, chart.TimeRuler(), places);
    }
    absl::StrAppend(&text, levels.label, " from");
    for (int shade = 1; shade < std::ssize(marks.shades); ++shade) {
      absl::StrAppendFormat(
          &text, "  %s %.3g", marks.shades[shade],
          std::lerp(levels.low, levels.high, 1.0 * (shade - first_shade) / shades));
    }
    text += '\n';
  } else {
    for (int i = 0; i < std::min<int>(chart.curves().size(), kMaxPlots); ++i) {
      const Chart::Curve& curve = chart.curves()[i];
      text += WithAxes(Named(curve.name, levels.label),
                       CellsOf(curve, places, levels, chart.in_decibels(), width, marks), places,
                       levels);
    }
  }
  return unicode ? text : absl::StrReplaceAll(text, {{"(\u00b5s)", "(us)"}});
}

}  // namespace spectrad::cli
