#include "client/cli/output/lines.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

template <typename T>
Cell Digits(T number) {
  std::array<char, 32> text;
  return {{text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr}};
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

struct Address {
  std::int64_t row, time, place, offset;
};

Address AddressOf(std::int64_t line, const Grid& grid) {
  const auto [run, place] = std::div(line, grid.places);
  const auto [time, row] = std::div(run, grid.rows);
  return {row, time, place, grid.Offset(row, time, place)};
}

}  // namespace

std::string PlainDigits(double number) {
  std::array<char, 400> text;
  return {
      text.data(),
      std::to_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed).ptr};
}

Lines::Lines(const Part& part, const Layout& layout, bool rounded)
    : part_(part),
      layout_(layout),
      rounded_(rounded),
      grid_(part.values.shape(), layout),
      count_(ElementCount(part.values.shape())) {
  if (!part.indices || !part.positions) return;
  for (std::int64_t line = 0; line < count_; ++line) {
    if (ElementAt<std::int64_t>(*part.indices, AddressOf(line, grid_).offset) >= 0) {
      filled_.push_back(line);
    }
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
  const Address at = AddressOf(filled_.empty() ? line : filled_[line], grid_);
  const std::int64_t place = part_.indices ? ElementAt<std::int64_t>(*part_.indices, at.offset)
                                           : layout_.first_place + at.place;
  const double position = part_.positions ? ElementAt<double>(*part_.positions, at.offset) : place;
  std::vector<Cell> cells;
  cells.reserve(8);
  if (layout_.time) cells.push_back(Reading(*layout_.time, part_.first_time + at.time));
  if (!grid_.row_shape.empty()) cells.push_back(RowCell(at.row));
  if (grid_.HasNames(layout_)) cells.push_back({layout_.names[at.row], false});
  cells.push_back(Digits(place));
  for (const Scale& scale : layout_.scales) cells.push_back(Reading(scale, position));
  AppendValue(part_.values, at.offset, cells);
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
