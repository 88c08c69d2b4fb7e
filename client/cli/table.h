// Results as text for a person.

#ifndef SPECTRAD_CLIENT_CLI_TABLE_H_
#define SPECTRAD_CLIENT_CLI_TABLE_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/tensor.h"

namespace spectrad::cli {

// A column that gives places on an axis in a unit, such as hertz.
struct Scale {
  std::string heading;
  std::function<double(double place)> at;
  int decimals = 0;
};

// Enough decimals, and at least 2, to tell apart numbers that differ by `step`.
int DecimalsFor(double step);

// How to read a result.
struct TableLayout {
  // The axis that the work ran along. Negative: counted from the end.
  int axis = -1;
  // The heading for a place on that axis.
  std::string place = "index";
  // More columns for that place.
  std::vector<Scale> scales = {};
  // A column for the place on the axis before it.
  std::optional<Scale> row_scale = std::nullopt;
  // The heading for a real element.
  std::string value = "value";
};

// A heading and one line for each element, row after row, with the middle left out if there are
// many. `values` must have the layout's axes.
//
// `indices`, if given, holds each value's place as int64, in the same shape and order. `positions`
// comes with the indices of peaks: the scales read it instead, and unfilled places get no line.
std::string FormatTable(const Tensor& values, const std::optional<Tensor>& indices,
                        const std::optional<Tensor>& positions, const TableLayout& layout);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_TABLE_H_
