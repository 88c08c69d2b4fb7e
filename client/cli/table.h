// Results as text for a person.

#ifndef SPECTRAD_CLIENT_CLI_TABLE_H_
#define SPECTRAD_CLIENT_CLI_TABLE_H_

#include <optional>
#include <string>

#include "client/cli/frequency.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

// How to read a result.
struct TableLayout {
  // The axis that the work ran along. Negative: counted from the end.
  int axis = -1;
  // The heading for a place on that axis.
  std::string place = "index";
  // Adds a column in hertz.
  std::optional<FrequencyAxis> frequencies = std::nullopt;
};

// A heading and one line for each element, row after row, with the middle left out if there are
// many. `indices`, if given, holds each value's place as int64, in the same shape and order.
// `values` must have the layout's axis.
std::string FormatTable(const Tensor& values, const std::optional<Tensor>& indices,
                        const TableLayout& layout);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_TABLE_H_
