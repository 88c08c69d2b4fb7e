#include "client/cli/table.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

// A selection's size is what the user asked to see, so more of it is shown.
constexpr std::int64_t kMaxLines = 32;
constexpr std::int64_t kMaxSelectionLines = 1000;
constexpr std::int64_t kLinesAtEachEnd = 8;

using Cells = std::vector<std::string>;

// The fewest digits that read back as `number`.
template <typename T>
std::string Digits(T number) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

template <typename T>
T ElementAt(const Tensor& tensor, std::int64_t offset) {
  T element;
  std::memcpy(&element, &tensor.bytes()[offset * sizeof(T)], sizeof(T));
  return element;
}

void AppendValue(const Tensor& values, std::int64_t offset, Cells& cells) {
  VisitDtype(values.dtype(), [&]<typename T>(T) {
    const T element = ElementAt<T>(values, offset);
    if constexpr (kIsComplex<T>) {
      const auto [re, im] = ValueOf(element);
      cells.insert(cells.end(), {Digits(std::hypot(re, im)), Digits(re), Digits(im)});
    } else if constexpr (std::is_integral_v<T>) {
      cells.push_back(Digits(element));
    } else {
      cells.push_back(Digits(ValueOf(element)));
    }
  });
}

std::string Reading(const Scale& scale, double place) {
  return absl::StrFormat("%.*f", scale.decimals, scale.at(place));
}

// The coordinates of the element on `line`, when `axis` varies fastest and the first axis slowest.
Shape CoordinatesOf(std::int64_t line, const std::vector<std::int64_t>& shape, int axis) {
  Shape coordinates(shape.size());
  coordinates[axis] = line % shape[axis];
  line /= shape[axis];
  for (int other = std::ssize(shape) - 1; other >= 0; --other) {
    if (other == axis) continue;
    coordinates[other] = line % shape[other];
    line /= shape[other];
  }
  return coordinates;
}

std::int64_t OffsetOf(const Shape& coordinates, const Tensor& tensor) {
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const std::size_t axis = tensor.column_major() ? coordinates.size() - 1 - i : i;
    offset = offset * tensor.shape()[axis] + coordinates[axis];
  }
  return offset;
}

// The lines whose place holds a peak.
std::vector<std::int64_t> FilledLines(const Tensor& indices, int axis) {
  std::vector<std::int64_t> lines;
  for (std::int64_t line = 0, count = ElementCount(indices.shape()); line < count; ++line) {
    const std::int64_t offset = OffsetOf(CoordinatesOf(line, indices.shape(), axis), indices);
    if (ElementAt<std::int64_t>(indices, offset) >= 0) lines.push_back(line);
  }
  return lines;
}

// As NumPy would index it: "[1,:,0]".
std::string RowName(const Shape& coordinates, int axis) {
  Cells parts;
  for (const std::int64_t coordinate : coordinates) parts.push_back(Digits(coordinate));
  parts[axis] = ":";
  return absl::StrCat("[", absl::StrJoin(parts, ","), "]");
}

Cells HeadingOf(const Tensor& values, const TableLayout& layout) {
  Cells heading;
  if (values.shape().size() > 1) heading.emplace_back("row");
  if (layout.row_scale) heading.push_back(layout.row_scale->heading);
  heading.push_back(layout.place);
  for (const Scale& scale : layout.scales) heading.push_back(scale.heading);
  if (IsComplex(values.dtype())) {
    heading.insert(heading.end(), {"magnitude", "real", "imaginary"});
  } else {
    heading.push_back(layout.value);
  }
  return heading;
}

std::string AlignRight(const std::vector<Cells>& lines) {
  std::vector<std::size_t> widths(lines.front().size());
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      absl::StrAppendFormat(&text, "%*s", widths[i] + 2, cells[i]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

int DecimalsFor(double step) {
  constexpr int kMostDecimals = 17;
  int decimals = 2;
  while (decimals < kMostDecimals && step * std::pow(10, decimals - 1) < 1) ++decimals;
  return decimals;
}

std::string FormatTable(const Tensor& values, const std::optional<Tensor>& indices,
                        const std::optional<Tensor>& positions, const TableLayout& layout) {
  const int rank = std::ssize(values.shape());
  const int axis = layout.axis < 0 ? layout.axis + rank : layout.axis;
  const bool peaks = indices && positions;
  std::vector<std::int64_t> filled;
  if (indices && positions) filled = FilledLines(*indices, axis);
  const std::int64_t count = peaks ? std::ssize(filled) : ElementCount(values.shape());
  if (count == 0) return peaks ? "no peaks\n" : "";

  const Cells heading = HeadingOf(values, layout);
  const bool elided = count > (indices ? kMaxSelectionLines : kMaxLines);
  std::vector<Cells> lines = {heading};
  for (std::int64_t line = 0; line < count; ++line) {
    if (elided && line == kLinesAtEachEnd) {
      lines.emplace_back(heading.size(), "...");
      line = count - kLinesAtEachEnd;
    }
    const Shape coordinates = CoordinatesOf(peaks ? filled[line] : line, values.shape(), axis);
    const std::int64_t offset = OffsetOf(coordinates, values);
    const std::int64_t place =
        indices ? ElementAt<std::int64_t>(*indices, offset) : coordinates[axis];
    const double position = positions ? ElementAt<double>(*positions, offset) : place;
    Cells& cells = lines.emplace_back();
    if (rank > 1) cells.push_back(RowName(coordinates, axis));
    if (layout.row_scale) cells.push_back(Reading(*layout.row_scale, coordinates[axis - 1]));
    cells.push_back(Digits(place));
    for (const Scale& scale : layout.scales) cells.push_back(Reading(scale, position));
    AppendValue(values, offset, cells);
  }

  std::string text = AlignRight(lines);
  if (elided) {
    absl::StrAppend(&text, count - 2 * kLinesAtEachEnd, " of ", count,
                    " lines left out; -o FILE.npy saves everything\n");
  }
  return text;
}

}  // namespace spectrad::cli
