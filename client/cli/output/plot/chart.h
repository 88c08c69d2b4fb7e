#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CHART_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CHART_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/output/plot/drawing.h"
#include "client/cli/output/plot/ruler.h"
#include "client/cli/output/result.h"

namespace spectrad::cli {

// A result of any size, reduced to what a picture can show. Where elements share a spot the highest
// is kept, so that a narrow line or a short burst is never lost. Powers and amplitudes become
// decibels, and what is not finite becomes NaN.
//
// One time and a few rows make curves. Several times make a map for each row, and many rows make
// one map with the rows in place of time.
class Chart {
 public:
  // The levels of the elements around `x`, where the highest is.
  struct Span {
    double x;
    double low;
    double high;
  };
  struct Curve {
    std::string name;
    // In order of x.
    std::vector<Span> spans;
    // Selected elements.
    std::vector<Span> marks;
  };
  struct Map {
    std::string name;
    // [time][place], in rising order of both.
    std::vector<std::vector<double>> levels;
  };

  explicit Chart(Layout layout) : layout_(std::move(layout)) {}

  void Add(const Part& part);

  // The input's name, and which rows are shown if not all are.
  std::string Title() const;
  const std::string& caption() const { return layout_.caption; }
  // The distance from one place to the next.
  double step() const { return step_; }
  bool in_decibels() const { return layout_.level != Layout::kPlain; }
  bool is_selection() const { return selection_; }
  bool is_map() const { return times_ > 1; }
  const std::vector<Curve>& curves() const { return curves_; }
  const std::vector<Map>& maps() const { return maps_; }

  // Of a spectrum's curves, highest first: the selected elements, or else those that stand out.
  std::vector<Span> Peaks() const;

  Ruler PlaceRuler() const;
  Ruler LevelRuler() const;
  Ruler TimeRuler() const;

  // `map` as `height` lines of `width` levels, with the highest place on the first line.
  std::vector<double> Resample(const Map& map, int width, int height) const;

 private:
  void Start(const Part& part, const Grid& grid);
  void AddCurves(const Part& part, const Grid& grid);
  void AddToMap(const Part& part, const Grid& grid, std::int64_t row, std::int64_t time,
                std::vector<double>& column) const;
  void MakeRoomFor(std::int64_t times);

  double XOf(double place) const;
  int SpotOf(double x, int spots) const;
  double LevelOf(double element) const;

  Layout layout_;
  bool selection_ = false;
  bool rows_as_time_ = false;
  std::int64_t rows_ = 0;
  std::int64_t places_ = 0;
  // From the first place to the last.
  Ruler range_;
  double step_ = 1;
  std::vector<Curve> curves_;

  std::vector<Map> maps_;
  int map_spots_ = 1;
  // The first and last spot of each place of a result that is not a selection.
  std::vector<std::pair<std::int16_t, std::int16_t>> map_spots_of_;
  std::int64_t first_time_ = 0;
  std::int64_t times_ = 0;
  std::int64_t times_per_column_ = 1;
};

// With a title, labelled axes and a legend.
Drawing DrawFigure(const Chart& chart);

// In lines of less than `width` characters, without escape sequences, after a blank line. Without
// `unicode`, the marks are ASCII.
std::string PlotAsText(const Chart& chart, int width, bool unicode);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_CHART_H_
