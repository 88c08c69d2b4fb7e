#include "client/cli/output/plot/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/tensor/element.h"

namespace spectrad::cli {
namespace {

constexpr double kNoLevel = std::numeric_limits<double>::quiet_NaN();
constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr std::int64_t kMaxCurves = 8;
constexpr std::int64_t kMaxCurveSpots = 2001;
constexpr std::int64_t kMaxMarks = 1000;
constexpr std::int64_t kMaxMaps = 4;
constexpr std::int64_t kMaxMapSpots = 513;
constexpr std::int64_t kMaxMapColumns = 2048;
// Lower levels, such as the rounding error in an empty bin, are drawn at the bottom.
constexpr double kMostDecibels = 160;

// Calls visit(place, element) along one row at one time, with the magnitude of a complex element.
void ForEachElement(const Tensor& values, const Grid& grid, std::int64_t row, std::int64_t time,
                    auto visit) {
  VisitDtype(values.dtype(), [&]<typename T>(T) {
    const std::int64_t first = grid.Offset(row, time, 0);
    for (std::int64_t place = 0; place < grid.places; ++place) {
      const auto value = ValueOf(ElementAt<T>(values, first + place * grid.stride));
      if constexpr (kIsComplex<T>) {
        visit(place, std::hypot(value.re, value.im));
      } else {
        visit(place, value);
      }
    }
  });
}

// Negative for an unfilled place.
double SelectedPlace(const Part& part, std::int64_t offset) {
  const std::int64_t index = part.indices ? ElementAt<std::int64_t>(*part.indices, offset) : -1;
  return index >= 0 && part.positions ? ElementAt<double>(*part.positions, offset) : index;
}

void Raise(double& level, double other) {
  if (other > level || std::isnan(level)) level = other;
}

}  // namespace

double Chart::XOf(double place) const {
  return layout_.scales.empty() ? place : layout_.scales.back().at(place);
}

int Chart::SpotOf(double x, int spots) const {
  return std::lround(range_.Fraction(x) * (spots - 1));
}

double Chart::LevelOf(double element) const {
  if (layout_.level == Layout::kAmplitude) element = 20 * std::log10(element);
  if (layout_.level == Layout::kPower) element = 10 * std::log10(element);
  return std::abs(element) < 1e300 ? element : kNoLevel;
}

void Chart::Add(const Part& part) {
  const Grid grid(part.values.shape(), layout_);
  if (grid.empty()) return;
  if (rows_ == 0) Start(part, grid);
  if (maps_.empty()) return;
  const std::int64_t start = part.first_time - first_time_;
  MakeRoomFor(start + (rows_as_time_ ? grid.rows : grid.times));
  for (std::int64_t row = 0; row < (rows_as_time_ ? grid.rows : std::ssize(maps_)); ++row) {
    for (std::int64_t time = 0; time < grid.times; ++time) {
      const std::int64_t column = (rows_as_time_ ? row : start + time) / times_per_column_;
      AddToMap(part, grid, row, time, maps_[rows_as_time_ ? 0 : row].levels[column]);
    }
  }
}

void Chart::Start(const Part& part, const Grid& grid) {
  selection_ = part.indices.has_value();
  if (IsComplex(part.values.dtype()) && !in_decibels()) layout_.label = "Magnitude";
  rows_ = grid.rows;
  rows_as_time_ = !layout_.time && rows_ > kMaxCurves;
  first_time_ = part.first_time;
  places_ = selection_ ? layout_.places : grid.places;
  range_ = {kEndless, -kEndless, "", 1, layout_.view.logarithmic};
  step_ = std::abs(XOf(1) - XOf(0));
  const auto include = [&](double place) {
    const double x = XOf(place);
    if (range_.logarithmic && x <= 0) return;
    range_.low = std::min(range_.low, x);
    range_.high = std::max(range_.high, x);
  };
  for (std::int64_t place = 0; place < places_; ++place) include(layout_.first_place + place);
  if (places_ == 0) {
    for (std::int64_t i = 0; i < rows_ * grid.times * grid.places; ++i) {
      include(SelectedPlace(part, i));
    }
  }
  if (!rows_as_time_) AddCurves(part, grid);
  if (!rows_as_time_ && !layout_.time) return;

  map_spots_ = selection_ || range_.logarithmic ? kMaxMapSpots : std::min(places_, kMaxMapSpots);
  const double reach = range_.logarithmic ? step_ / 2 : 0;
  for (std::int64_t place = 0; !selection_ && place < places_; ++place) {
    const double x = XOf(layout_.first_place + place);
    map_spots_of_.emplace_back(SpotOf(x - reach, map_spots_),
                               x < range_.low ? -1 : SpotOf(x + reach, map_spots_));
  }
  maps_.resize(rows_as_time_ ? 1 : std::min(rows_, kMaxMaps));
  for (std::size_t row = 0; row < maps_.size() && !rows_as_time_; ++row) {
    maps_[row].name = curves_[row].name;
  }
}

void Chart::AddCurves(const Part& part, const Grid& grid) {
  const Tensor* whole = part.spectrum ? &*part.spectrum : selection_ ? nullptr : &part.values;
  for (std::int64_t row = 0; row < std::min(rows_, kMaxCurves); ++row) {
    Curve& curve = curves_.emplace_back();
    if (rows_ > 1) curve.name = grid.HasNames(layout_) ? layout_.names[row] : "";
    if (rows_ > 1 && curve.name.empty()) curve.name = absl::StrCat("row ", row);
    if (selection_) {
      ForEachElement(part.values, grid, row, 0, [&](std::int64_t rank, double element) {
        const double place = SelectedPlace(part, grid.Offset(row, 0, rank));
        const double level = LevelOf(element);
        if (place >= 0 && rank < kMaxMarks && !std::isnan(level)) {
          curve.marks.push_back({XOf(place), level, level});
        }
      });
    }
    if (whole == nullptr) continue;
    curve.spans.assign(kMaxCurveSpots, {kEndless, kNoLevel, kNoLevel});
    ForEachElement(*whole, Grid(whole->shape(), layout_), row, 0,
                   [&](std::int64_t place, double element) {
                     const double x = XOf(layout_.first_place + place);
                     const double level = LevelOf(element);
                     if (x < range_.low) return;
                     Span& span = curve.spans[SpotOf(x, kMaxCurveSpots)];
                     span = {span.high >= level ? span.x : x, std::fmin(span.low, level),
                             std::fmax(span.high, level)};
                   });
    std::erase_if(curve.spans, [](const Span& span) { return span.x == kEndless; });
  }
}

// Maps hold elements, not levels, which saves a logarithm for each.
void Chart::AddToMap(const Part& part, const Grid& grid, std::int64_t row, std::int64_t time,
                     std::vector<double>& column) const {
  ForEachElement(part.values, grid, row, time, [&](std::int64_t place, double element) {
    if (!selection_) {
      const auto [first, last] = map_spots_of_[place];
      for (int spot = first; spot <= last; ++spot) Raise(column[spot], element);
    } else if (const double at = SelectedPlace(part, grid.Offset(row, time, place)); at >= 0) {
      Raise(column[SpotOf(XOf(at), map_spots_)], element);
    }
  });
}

void Chart::MakeRoomFor(std::int64_t times) {
  times_ = times;
  for (; CeilDiv(times, times_per_column_) > kMaxMapColumns; times_per_column_ *= 2) {
    for (Map& map : maps_) {
      std::vector<std::vector<double>> halved;
      for (std::size_t i = 0; i < map.levels.size(); ++i) {
        if (i % 2 == 0) halved.push_back(map.levels[i]);
        for (int spot = 0; spot < map_spots_; ++spot)
          Raise(halved.back()[spot], map.levels[i][spot]);
      }
      map.levels = std::move(halved);
    }
  }
  for (Map& map : maps_) {
    map.levels.resize(CeilDiv(times, times_per_column_), std::vector(map_spots_, kNoLevel));
  }
}

std::string Chart::Title() const {
  const std::int64_t shown = is_map() ? std::ssize(maps_) : std::ssize(curves_);
  if (rows_as_time_ || shown == rows_) return layout_.source;
  return absl::StrCat(layout_.source, ", the first ", shown, " of ", rows_, " rows");
}

std::vector<Chart::Span> Chart::Peaks() const {
  constexpr double kLeastRise = 10;  // Decibels above the middle level nearby. Noise rises less.
  std::vector<Span> peaks;
  const double floor = LevelRuler().low;
  const auto level = [&](const Span& span) { return std::fmax(span.high, floor); };
  for (const auto& [name, spans, marks] : curves_) {
    peaks.insert(peaks.end(), marks.begin(), marks.end());
    const int count = std::ssize(spans);
    const auto highest = std::ranges::max_element(spans, {}, level);
    for (int i = 1, reach = 8 + count / 50; i + 1 < count && !selection_; ++i) {
      std::vector near(spans.begin() + std::max(0, i - reach),
                       spans.begin() + std::min(count, i + reach));
      std::ranges::sort(near, {}, level);
      const double least = std::max(level(near.back()), level(near[near.size() / 2]) + kLeastRise);
      if (spans[i].high >= least || i == highest - spans.begin()) peaks.push_back(spans[i]);
    }
  }
  std::ranges::stable_sort(peaks, std::greater(), &Span::high);
  return in_decibels() ? peaks : std::vector<Span>();
}

Ruler Chart::PlaceRuler() const {
  const double parts = is_map() ? 2 * std::max(1, map_spots_ - 1) : places_ == 0 ? 20 : kEndless;
  double margin = range_.logarithmic ? 0 : (range_.high - range_.low) / parts;
  if (places_ == 1) margin = step_ / 2;
  Ruler ruler = MakeRuler(range_.low - margin, range_.high + margin,
                          layout_.scales.empty() ? layout_.place : layout_.scales.back().heading);
  ruler.logarithmic = range_.logarithmic && ruler.low > 0;
  return ruler;
}

Ruler Chart::TimeRuler() const {
  if (!layout_.time) return MakeRuler(-0.5, times_ - 0.5, "row");
  const double start = first_time_ - layout_.time_phase;
  return MakeRuler(layout_.time->at(start), layout_.time->at(start + times_),
                   layout_.time->heading);
}

Ruler Chart::LevelRuler() const {
  std::vector<double> levels;
  const auto include = [&](double level) {
    if (!std::isnan(level)) levels.push_back(level);
  };
  for (const Map& map : maps_) {
    for (const std::vector<double>& column : map.levels) {
      for (const double element : column) include(LevelOf(element));
    }
  }
  for (const Curve& curve : curves_) {
    for (const Span& mark : curve.marks) include(mark.high);
    for (const Span& span : curve.spans)
      std::ranges::for_each(std::array{span.low, span.high}, include);
  }
  if (levels.empty()) return MakeRuler(0, 1, layout_.label);
  const double high = *std::ranges::max_element(levels);
  // The deepest nulls of a map would take up most of its colours.
  const auto lowest = levels.begin() + (is_map() && in_decibels() ? levels.size() / 50 : 0);
  std::ranges::nth_element(levels, lowest);
  const double low = in_decibels() ? std::max(*lowest, high - kMostDecibels) : *lowest;
  const double margin = is_map() ? 0 : (high - low) / 20;
  const Range& given = layout_.view.levels;
  // The top has room for a peak's label.
  const double top = given.high.value_or(std::max(high + 1.5 * margin, given.low.value_or(high)));
  return MakeRuler(given.low.value_or(std::min(low - margin, top)), top, layout_.label);
}

std::vector<double> Chart::Resample(const Map& map, int width, int height) const {
  // The sources under a cell, or the one under its middle if they are larger than it.
  const auto sources = [](std::int64_t cell, std::int64_t cells, std::int64_t count) {
    if (count >= cells) return std::pair(cell * count / cells, (cell + 1) * count / cells - 1);
    const std::int64_t middle = (2 * cell + 1) * count / (2 * cells);
    return std::pair(middle, middle);
  };
  std::vector<double> cells(width * height);
  for (int x = 0; x < width; ++x) {
    const auto [first, last] = sources(x, width, times_);
    for (int y = 0; y < height; ++y) {
      const auto [lowest, highest] = sources(height - 1 - y, height, map_spots_);
      double element = kNoLevel;
      for (std::int64_t i = first / times_per_column_; i <= last / times_per_column_; ++i) {
        for (std::int64_t spot = lowest; spot <= highest; ++spot)
          Raise(element, map.levels[i][spot]);
      }
      cells[y * width + x] = LevelOf(element);
    }
  }
  return cells;
}

}  // namespace spectrad::cli
