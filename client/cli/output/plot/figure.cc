#include "client/cli/output/plot/figure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "client/cli/formats/printable.h"

namespace spectrad::cli {
namespace {

constexpr int kFigureWidth = 1200;
constexpr int kLeftMargin = 120;
constexpr int kTopMargin = 56;
constexpr int kBottomMargin = 64;
constexpr int kTickLength = 5;
// Selected elements on a map are dots this many pixels wide.
constexpr int kDotPixels = 4;

constexpr Color kGridColor = {226, 226, 226};
constexpr std::array<Color, 8> kCurveColors = {{{24, 100, 180},
                                                {226, 110, 20},
                                                {30, 148, 96},
                                                {196, 48, 72},
                                                {128, 84, 184},
                                                {20, 160, 190},
                                                {150, 130, 20},
                                                {100, 100, 100}}};
// Brightness rises all the way, so that a map also reads in grey.
constexpr std::array<Color, 6> kHeat = {
    {{6, 8, 30}, {48, 30, 112}, {142, 44, 128}, {220, 84, 76}, {250, 168, 56}, {255, 248, 196}}};

Color HeatOf(double fraction) {
  const double at = fraction * (kHeat.size() - 1);
  const int below = std::min<int>(at, kHeat.size() - 2);
  const auto mix = [&](std::uint8_t Color::* part) {
    return static_cast<std::uint8_t>(
        std::lerp(kHeat[below].*part, kHeat[below + 1].*part, at - below));
  };
  return {mix(&Color::red), mix(&Color::green), mix(&Color::blue)};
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

double OnPixel(double at) { return std::floor(at) + 0.5; }

void DrawBorder(const Frame& frame, Canvas& canvas) {
  const Point from = {frame.left - 0.5, frame.top - 0.5};
  const Point to = {from.x + frame.width + 1, from.y + frame.height + 1};
  canvas.Line({from, {to.x, from.y}, to, {from.x, to.y}, from}, kInk, 1);
}

void DrawAcross(const Frame& frame, bool grid, bool labelled, Canvas& canvas) {
  const double bottom = frame.top + frame.height;
  std::vector<Ruler::Tick> ticks = frame.across.Ticks(12);
  if (!ticks.empty() && ticks.back().text.size() > 7) ticks = frame.across.Ticks(7);
  for (const Ruler::Tick& tick : ticks) {
    const double x = OnPixel(frame.At(tick.at, 0).x);
    if (grid) canvas.Line({{x, 1.0 * frame.top}, {x, bottom}}, kGridColor, 1);
    canvas.Line({{x, bottom + 1}, {x, bottom + kTickLength}}, kInk, 1);
    if (labelled) canvas.Text({x, bottom + 18}, tick.text, Canvas::kMiddle, false);
  }
  if (labelled) {
    canvas.Text({frame.left + frame.width / 2.0, bottom + 44}, frame.across.label, Canvas::kMiddle,
                false);
  }
}

// `side` is -1 for the left, and 1 for the right.
void DrawUp(const Frame& frame, bool grid, int side, Canvas& canvas) {
  const double edge = side < 0 ? frame.left - 1 : frame.left + frame.width + 1;
  int widest = 0;
  for (const Ruler::Tick& tick : frame.up.Ticks(frame.height / 40)) {
    const double y = OnPixel(frame.At(0, tick.at).y);
    if (grid) canvas.Line({{edge, y}, {edge + frame.width, y}}, kGridColor, 1);
    canvas.Line({{edge, y}, {edge + side * kTickLength, y}}, kInk, 1);
    canvas.Text({edge + side * 9, y}, tick.text, side < 0 ? Canvas::kEnd : Canvas::kStart, false);
    widest = std::max<int>(widest, tick.text.size() * Canvas::kCharacterWidth);
  }
  canvas.Text(
      {edge + side * std::min(widest + 28, kLeftMargin - 12), frame.top + frame.height / 2.0},
      frame.up.label, Canvas::kMiddle, true);
}

void DrawCurve(const Chart::Curve& curve, const Frame& frame, Color color, Canvas& canvas) {
  std::vector<Point> run;
  const auto end_run = [&] {
    if (run.size() == 1) canvas.Line({run[0], run[0]}, color, 3);
    if (run.size() > 1) canvas.Line(run, color, 1.2);
    run.clear();
  };
  for (const Chart::Span& span : curve.spans) {
    if (std::isnan(span.high)) {
      end_run();
      continue;
    }
    run.push_back(frame.At(span.x, span.low));
    if (span.high != span.low) run.push_back(frame.At(span.x, span.high));
  }
  end_run();
  for (const Chart::Span& mark : curve.marks) {
    const Point at = frame.At(mark.x, mark.high);
    if (curve.spans.empty()) canvas.Line({frame.At(mark.x, frame.up.low), at}, color, 1.2);
    canvas.Line({at, at}, kInk, 9);
    canvas.Line({at, at}, color, 6);
  }
}

void DrawCurves(const Chart& chart, int height, Canvas& canvas) {
  const int count = std::ssize(chart.curves());
  const Frame frame = {
      kLeftMargin, kTopMargin,         kFigureWidth - kLeftMargin - (count > 1 ? 200 : 50),
      height,      chart.PlaceRuler(), chart.LevelRuler()};
  DrawAcross(frame, /*grid=*/true, /*labelled=*/true, canvas);
  DrawUp(frame, /*grid=*/true, -1, canvas);
  for (int i = count - 1; i >= 0; --i) DrawCurve(chart.curves()[i], frame, kCurveColors[i], canvas);
  DrawBorder(frame, canvas);
  for (int i = 0; i < count && count > 1; ++i) {
    const Point at = {frame.left + frame.width + 14.0, frame.top + 12.5 + 22 * i};
    canvas.Line({at, {at.x + 16, at.y}}, kCurveColors[i], 3);
    canvas.Text({at.x + 24, at.y}, Printable(chart.curves()[i].name, 14), Canvas::kStart, false);
  }
}

Image ImageOf(const Chart& chart, const Chart::Map& map, const Frame& frame, const Ruler& levels) {
  const int grain = chart.is_selection() ? kDotPixels : 1;
  const int columns = frame.width / grain;
  const std::vector<double> cells = chart.Resample(map, columns, frame.height / grain);
  Image image = {frame.width, frame.height, {}};
  for (int y = 0; y < frame.height; ++y) {
    for (int x = 0; x < frame.width; ++x) {
      const double level = cells[y / grain * columns + x / grain];
      // The weakest dot must stand out from nothing.
      const double least = chart.is_selection() && !std::isnan(level) ? 0.25 : 0;
      image.pixels.push_back(HeatOf(std::lerp(least, 1.0, levels.Fraction(level))));
    }
  }
  return image;
}

void DrawMaps(const Chart& chart, int height, int pitch, Canvas& canvas) {
  const Ruler levels = chart.LevelRuler();
  Frame frame = {kLeftMargin, kTopMargin, 920, height, chart.TimeRuler(), chart.PlaceRuler()};
  for (const Chart::Map& map : chart.maps()) {
    canvas.Paste(frame.left, frame.top, ImageOf(chart, map, frame, levels));
    DrawAcross(frame, /*grid=*/false, /*labelled=*/&map == &chart.maps().back(), canvas);
    DrawUp(frame, /*grid=*/false, -1, canvas);
    DrawBorder(frame, canvas);
    if (!map.name.empty()) {
      canvas.Text({1.0 * frame.left, frame.top - 12.0}, map.name, Canvas::kStart, false);
    }
    frame.top += pitch;
  }

  const Frame key = {frame.left + frame.width + 20, kTopMargin, 18, height, {}, levels};
  const double least = chart.is_selection() ? 0.25 : 0;
  Image shades = {key.width, key.height, {}};
  for (int y = 0; y < key.height; ++y) {
    shades.pixels.insert(shades.pixels.end(), key.width,
                         HeatOf(std::lerp(1.0, least, (y + 0.5) / key.height)));
  }
  canvas.Paste(key.left, key.top, shades);
  DrawUp(key, /*grid=*/false, 1, canvas);
  DrawBorder(key, canvas);
}

}  // namespace

absl::StatusOr<std::string> DrawFigure(const Chart& chart,
                                       std::unique_ptr<Canvas> (*make_canvas)(int, int)) {
  const int panels = chart.is_map() ? std::ssize(chart.maps()) : 1;
  const int height = panels > 1 ? 280 : 520;
  const int pitch = height + 36;
  const std::unique_ptr<Canvas> canvas =
      make_canvas(kFigureWidth, kTopMargin + (panels - 1) * pitch + height + kBottomMargin);
  canvas->Text({kFigureWidth / 2.0, 22}, chart.Title(), Canvas::kMiddle, false);
  chart.is_map() ? DrawMaps(chart, height, pitch, *canvas) : DrawCurves(chart, height, *canvas);
  return canvas->Encode();
}

}  // namespace spectrad::cli
