#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "client/cli/formats/printable.h"
#include "client/cli/output/plot/chart.h"

namespace spectrad::cli {
namespace {

using Text = Drawing::Text;

constexpr int kFigureWidth = 1200;
constexpr int kLeftMargin = 120;
constexpr int kTopMargin = 76;
constexpr int kBottomMargin = 64;
constexpr int kTickLength = 5;
constexpr int kDigitWidth = 9;
constexpr std::size_t kMaxLabels = 10;

constexpr Color kGridColor = 0xffe2e2e2;
constexpr std::array<Color, 8> kCurveColors = {0xff1864b4, 0xffe26e14, 0xff1e9460, 0xffc43048,
                                               0xff8054b8, 0xff14a0be, 0xff968214, 0xff646464};
// Brightness rises all the way, so that a map also reads in grey.
constexpr std::array<Color, 6> kHeat = {0x06081e, 0x301e70, 0x8e2c80, 0xdc544c, 0xfaa838, 0xfff8c4};

Color HeatOf(double fraction) {
  const double at = fraction * (kHeat.size() - 1);
  const int below = std::min<int>(at, kHeat.size() - 2);
  Color color = 0xff000000;
  for (const Color part : {0xff0000, 0xff00, 0xff}) {
    color |=
        static_cast<Color>(std::lerp(kHeat[below] & part, kHeat[below + 1] & part, at - below)) &
        part;
  }
  return color;
}

// The area inside a pair of axes.
struct Frame {
  int left;
  int top;
  int width;
  int height;
  Ruler across;
  Ruler up;

  Point At(double x, double y) const {
    return {left + across.Fraction(x) * width, top + (1 - up.Fraction(y)) * height};
  }
};

void DrawAcross(const Frame& frame, bool grid, bool labelled, Drawing& drawing) {
  const double bottom = frame.top + frame.height;
  std::vector<Ruler::Tick> ticks = frame.across.Ticks(12);
  if (!ticks.empty() && ticks.back().text.size() > 7) ticks = frame.across.Ticks(7);
  for (const Ruler::Tick& tick : ticks) {
    const double x = std::floor(frame.At(tick.at, 0).x) + 0.5;
    if (grid) drawing.lines.push_back({{{x, 1.0 * frame.top}, {x, bottom}}, kGridColor});
    drawing.lines.push_back({{{x, bottom + 1}, {x, bottom + kTickLength}}});
    if (labelled) drawing.texts.push_back({{x, bottom + 18}, tick.text});
  }
  if (labelled)
    drawing.texts.push_back({{frame.left + frame.width / 2.0, bottom + 44}, frame.across.label});
}

// Also draws the border. `side` is -1 for the left, and 1 for the right.
void DrawUp(const Frame& frame, bool grid, int side, Drawing& drawing) {
  const double edge = side < 0 ? frame.left - 1 : frame.left + frame.width + 1;
  int widest = 0;
  for (const Ruler::Tick& tick : frame.up.Ticks(frame.height / 40)) {
    const double y = std::floor(frame.At(0, tick.at).y) + 0.5;
    if (grid) drawing.lines.push_back({{{edge, y}, {edge + frame.width, y}}, kGridColor});
    drawing.lines.push_back({{{edge, y}, {edge + side * kTickLength, y}}});
    drawing.texts.push_back(
        {{edge + side * 9, y}, tick.text, side < 0 ? Text::kEnd : Text::kStart});
    widest = std::max<int>(widest, tick.text.size() * kDigitWidth);
  }
  const double x = edge + side * std::min(widest + 28, kLeftMargin - 12);
  drawing.texts.push_back(
      {{x, frame.top + frame.height / 2.0}, frame.up.label, Text::kMiddle, true});
  const Point from = {frame.left - 0.5, frame.top - 0.5};
  const Point to = {from.x + frame.width + 1, from.y + frame.height + 1};
  drawing.lines.push_back({{from, {to.x, from.y}, to, {from.x, to.y}, from}});
}

void DrawCurve(const Chart::Curve& curve, const Frame& frame, Color color, Drawing& drawing) {
  bool joined = false;
  for (const Chart::Span& span : curve.spans) {
    if (!std::isnan(span.high)) {
      if (!joined) drawing.lines.push_back({{}, color});
      Drawing::Line& line = drawing.lines.back();
      line.width = joined ? 1.2 : 3;
      if (!joined || span.high != span.low) line.points.push_back(frame.At(span.x, span.low));
      line.points.push_back(frame.At(span.x, span.high));
    }
    joined = !std::isnan(span.high);
  }
  for (const Chart::Span& mark : curve.marks) {
    const Point at = frame.At(mark.x, mark.high);
    if (curve.spans.empty()) drawing.lines.push_back({{frame.At(mark.x, frame.up.low), at}, color});
    drawing.lines.insert(drawing.lines.end(), {{{at, at}, kInk, 9}, {{at, at}, color, 6}});
  }
}

void DrawCurves(const Chart& chart, int height, Drawing& drawing) {
  const int count = std::ssize(chart.curves());
  const int width = kFigureWidth - kLeftMargin - (count > 1 ? 200 : 50);
  const Frame frame = {kLeftMargin, kTopMargin,         width,
                       height,      chart.PlaceRuler(), chart.LevelRuler()};
  // A peak gets a label unless that of a higher one is in the way.
  for (const Chart::Span& peak : chart.Peaks()) {
    Text label = {frame.At(peak.x, peak.high), frame.across.Format(peak.x, chart.step() / 10)};
    const double length = kDigitWidth * label.text.size();
    label.at = {std::clamp(label.at.x, frame.left + length / 2, frame.left + width - length / 2),
                label.at.y - 14};
    const bool free = std::ranges::none_of(drawing.texts, [&](const Text& other) {
      return std::abs(other.at.x - label.at.x) < length / (label.at.y - other.at.y < 16 ? 1 : 2);
    });
    if (free && drawing.texts.size() < kMaxLabels) drawing.texts.push_back(label);
  }
  DrawAcross(frame, /*grid=*/true, /*labelled=*/true, drawing);
  DrawUp(frame, /*grid=*/true, -1, drawing);
  for (int i = count - 1; i >= 0; --i)
    DrawCurve(chart.curves()[i], frame, kCurveColors[i], drawing);
  for (int i = 0; i < count && count > 1; ++i) {
    const Point at = {frame.left + width + 14.0, frame.top + 12.5 + 22 * i};
    drawing.lines.push_back({{at, {at.x + 16, at.y}}, kCurveColors[i], 3});
    drawing.texts.push_back(
        {{at.x + 24, at.y}, Printable(chart.curves()[i].name, 14), Text::kStart});
  }
}

void DrawMaps(const Chart& chart, int height, int pitch, Drawing& drawing) {
  const Ruler levels = chart.LevelRuler();
  // Selected elements are dots of 4 pixels, and the weakest must stand out from nothing.
  const int grain = chart.is_selection() ? 4 : 1;
  const double least = chart.is_selection() ? 0.25 : 0;
  const auto paint = [&](const Frame& frame, auto heat_at) {
    Drawing::Image image = {frame.left, frame.top, frame.width, frame.height};
    for (int i = 0; i < frame.width * frame.height; ++i) {
      image.pixels.push_back(HeatOf(heat_at(i % frame.width, i / frame.width)));
    }
    drawing.images.push_back(std::move(image));
  };
  Frame frame = {kLeftMargin, kTopMargin, 920, height, chart.TimeRuler(), chart.PlaceRuler()};
  for (const Chart::Map& map : chart.maps()) {
    const std::vector<double> cells = chart.Resample(map, frame.width / grain, height / grain);
    paint(frame, [&](int x, int y) {
      const double level = cells[y / grain * (frame.width / grain) + x / grain];
      return std::isnan(level) ? 0 : std::lerp(least, 1.0, levels.Fraction(level));
    });
    DrawAcross(frame, /*grid=*/false, /*labelled=*/&map == &chart.maps().back(), drawing);
    DrawUp(frame, /*grid=*/false, -1, drawing);
    drawing.texts.push_back({{1.0 * frame.left, frame.top - 12.0}, map.name, Text::kStart});
    frame.top += pitch;
  }
  const Frame key = {frame.left + frame.width + 20, kTopMargin, 18, height, {}, levels};
  paint(key, [&](int, int y) { return std::lerp(1.0, least, (y + 0.5) / height); });
  DrawUp(key, /*grid=*/false, 1, drawing);
}

}  // namespace

Drawing DrawFigure(const Chart& chart) {
  const int panels = chart.is_map() ? std::ssize(chart.maps()) : 1;
  const int height = panels > 1 ? 280 : 520;
  const int pitch = height + 36;
  Drawing drawing = {kFigureWidth, kTopMargin + (panels - 1) * pitch + height + kBottomMargin};
  chart.is_map() ? DrawMaps(chart, height, pitch, drawing) : DrawCurves(chart, height, drawing);
  drawing.texts.push_back({{kFigureWidth / 2.0, 20}, chart.Title()});
  drawing.texts.push_back({{kFigureWidth / 2.0, 42}, chart.caption()});
  return drawing;
}

}  // namespace spectrad::cli
