// The range, label and ticks of a plot's axis.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_RULER_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_RULER_H_

#include <string>
#include <vector>

namespace spectrad::cli {

struct Ruler {
  struct Tick {
    double at;
    std::string text;
  };

  // From 0 at `low` to 1 at `high`, and no farther.
  double Fraction(double value) const;
  // At most `most` round values.
  std::vector<Tick> Ticks(int most) const;

  // `value` with its unit, to about `precision`.
  std::string Format(double value, double precision) const;

  double low = 0;
  double high = 1;
  std::string label;
  // What the ticks count in, such as 1000 under the label "Frequency (kHz)".
  double unit = 1;
  // Needs a range above 0.
  bool logarithmic = false;
};

// `heading` is a table's, such as "hertz", or else the label itself. An empty range is widened.
Ruler MakeRuler(double low, double high, const std::string& heading);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_PLOT_RULER_H_
