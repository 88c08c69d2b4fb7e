#include "client/cli/output/lines.h"

#include <array>
#include <charconv>
#include <cmath>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

Cell Digits(auto number, auto... format) {
  std::array<char, 400> text;
  return {{text.data(), std::to_chars(text.begin(), text.end(), number, format...).ptr}};
}

void AppendValue(const Tensor& values, std::int64_t offset, std::vector<Cell>& cells) {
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

// The row, the time and the place of a line.
std::array<std::int64_t, 3> AddressOf(std::int64_t line, const Grid& grid) {
  return {line / grid.places % grid.rows, line / grid.places / grid.rows, line % grid.places};
}

}  // namespace

std::string PlainDigits(double number) { return Digits(number, std::chars_format::fixed).text; }

Lines::Lines(const Part& part, const Layout& layout, bool rounded)
    : part_(part),
      layout_(layout),
      rounded_(rounded),
      grid_(part.values.shape(), layout),
      count_(ElementCount(part.values.shape())) {
  if (!part.indices || !part.positions) return;
  for (std::int64_t line = 0; line < count_; ++line) {
    const auto [row, time, rank] = AddressOf(line, grid_);
    if (ElementAt<std::int64_t>(*part.indices, grid_.Offset(row, time, rank)) >= 0)
      filled_.push_back(line);
  }
  count_ = std::ssize(filled_);
}

std::vector<std::string> Lines::Headings() const {
  std::vector<std::string> headings;
  if (layout_.time) headings.push_back(layout_.time->heading);
  if (!grid_.row_shape.empty()) headings.emplace_back("row");
  if (grid_.HasNames(layout_)) headings.emplace_back("name");
  headings.push_back(layout_.place);
  for (const Scale& scale : layout_.scales) headings.push_back(scale.heading);
  if (IsComplex(part_.values.dtype())) {
    headings.insert(headings.end(), {"magnitude", "real", "imaginary"});
  } else {
    headings.push_back(layout_.value);
  }
  return headings;
}

std::vector<Cell> Lines::At(std::int64_t line) const {
  const auto [row, time, rank] = AddressOf(filled_.empty() ? line : filled_[line], grid_);
  const std::int64_t offset = grid_.Offset(row, time, rank);
  const std::int64_t place =
      part_.indices ? ElementAt<std::int64_t>(*part_.indices, offset) : layout_.first_place + rank;
  const double position = part_.positions ? ElementAt<double>(*part_.positions, offset) : place;
  std::vector<Cell> cells;
  cells.reserve(8);
  if (layout_.time) cells.push_back(Reading(*layout_.time, part_.first_time + time));
  if (!grid_.row_shape.empty()) cells.push_back(RowCell(row));
  if (grid_.HasNames(layout_)) cells.push_back({layout_.names[row], false});
  cells.push_back(Digits(place));
  for (const Scale& scale : layout_.scales) cells.push_back(Reading(scale, position));
  AppendValue(part_.values, offset, cells);
  return cells;
}

// A number, or among several axes as NumPy would index the input: "[1,:,0]".
Cell Lines::RowCell(std::int64_t row) const {
  const std::vector<std::int64_t>& shape = grid_.row_shape;
  if (shape.size() == 1) return Digits(row);
  std::vector<std::string> coordinates(shape.size());
  for (int axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    coordinates[axis] = absl::StrCat(row % shape[axis]);
    row /= shape[axis];
  }
  coordinates.insert(coordinates.begin() + grid_.axis - layout_.time.has_value(), ":");
  return {absl::StrCat("[", absl::StrJoin(coordinates, ","), "]"), false};
}

Cell Lines::Reading(const Scale& scale, double place) const {
  const double reading = scale.at(place);
  return {rounded_ ? absl::StrFormat("%.*f", scale.decimals, reading) : PlainDigits(reading)};
}

}  // namespace spectrad::cli
