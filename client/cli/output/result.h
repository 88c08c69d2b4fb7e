// A command's result, and how to read it.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_RESULT_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_RESULT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/formats/block.h"
#include "kernels/tensor/sizes.h"

namespace spectrad::cli {

// Gives places on an axis in a unit, such as hertz.
struct Scale {
  std::string heading;
  std::function<double(double place)> at;
  int decimals = 0;
};

// An end that is unset is open.
struct Range {
  std::optional<double> low = {};
  std::optional<double> high = {};
};

// How the user wants a plot: its axis of frequency, and the range of its levels.
struct View {
  bool logarithmic = false;
  Range levels = {};
};

struct Layout {
  // What the elements are, which decides whether a plot takes their logarithm.
  enum Level { kPlain, kAmplitude, kPower, kDecibels };

  // The input's name, printable, and what is known of it.
  std::string source = {};
  std::optional<double> rate = {};
  std::optional<double> center = {};
  // Printable names of the rows. Ignored unless there is one for each.
  std::vector<std::string> names = {};

  // The axis that the work ran along. Negative: counted from the end.
  int axis = -1;
  // Its length before any selection, or 0 if that is not known, and the number of its first place.
  std::int64_t places = 0;
  std::int64_t first_place = 0;
  // The heading for a place on that axis, and more columns for it. A plot uses the last.
  std::string place = "index";
  std::vector<Scale> scales = {};
  // If set, `axis` is -1 and the axis before it is time, along which the result comes in parts.
  std::optional<Scale> time = {};
  // How far into its step each time lies, from 0 to 1.
  double time_phase = 0.5;

  // The heading for a real element, and the label of a plot's level.
  std::string value = "value";
  std::string label = "Value";
  Level level = kPlain;
  // A line below a picture's title.
  std::string caption = {};
  View view = {};
};

// All in row-major order, with the layout's axes.
struct Part {
  Tensor values;
  // For a selection, each value's place as int64; for peaks, -1 in unfilled places.
  std::optional<Tensor> indices = {};
  // For peaks, the places between bins, and the spectrum in which they were found.
  std::optional<Tensor> positions = {};
  std::optional<Tensor> spectrum = {};
  // The place on the time axis at which it starts.
  std::int64_t first_time = 0;
  std::string device = {};
};

// Addresses a result as [row, time, place], whatever its axes.
struct Grid {
  Grid(const std::vector<std::int64_t>& shape, const Layout& layout)
      : axis(layout.axis < 0 ? layout.axis + std::ssize(shape) : layout.axis),
        times(layout.time ? shape[axis - 1] : 1),
        places(shape[axis]) {
    for (int other = 0; other < std::ssize(shape); ++other) {
      if (other == axis || (layout.time && other == axis - 1)) continue;
      row_shape.push_back(shape[other]);
      rows = MultiplySizes(rows, shape[other]);
      if (other > axis) stride = MultiplySizes(stride, shape[other]);
    }
  }

  bool empty() const { return rows == 0 || times == 0 || places == 0; }
  bool HasNames(const Layout& layout) const {
    return row_shape.size() == 1 && std::ssize(layout.names) == rows;
  }
  std::int64_t Offset(std::int64_t row, std::int64_t time, std::int64_t place) const {
    return ((row / stride * times + time) * places + place) * stride + row % stride;
  }

  int axis;
  std::int64_t times;
  std::int64_t places;
  std::vector<std::int64_t> row_shape;
  std::int64_t rows = 1;
  // From one place to the next.
  std::int64_t stride = 1;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_RESULT_H_
