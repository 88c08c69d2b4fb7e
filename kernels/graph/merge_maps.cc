// MergeMaps(), of passes.h.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/graph/passes.h"

namespace spectrad {
namespace {

// Whether a chain in `arithmetic` would read from the map's target just what the map had computed.
bool LosesNothing(const Map& map, Dtype arithmetic) {
  if (map.arithmetic != arithmetic) return false;
  if (map.to != Dtype::kBool) return PartOf(map.to) == arithmetic;
  return map.operations.empty() ? map.arguments[0].dtype == Dtype::kBool
                                : GivesTruth(map.operations.back().function);
}

bool HoldsExactly(Dtype arithmetic, Dtype dtype) {
  if (arithmetic == Dtype::kInt64) return IsInteger(dtype) || dtype == Dtype::kBool;
  return arithmetic == Dtype::kFloat64 ? dtype != Dtype::kInt64 : !IsDoublePrecision(dtype);
}

// Reads past a map that only converts, if the reader's own conversion does the same. Any view of
// its target is a view of its source, if it has one axis or none.
void SkipConversion(const Map& cast, Dtype arithmetic, Map::Argument& argument) {
  if (!cast.operations.empty() || cast.lengths.size() > 1) return;
  const Map::Argument& source = cast.arguments[0];
  const bool to_arithmetic =
      PartOf(cast.to) == arithmetic && IsComplex(cast.to) == IsComplex(source.dtype);
  const bool widens = cast.to == Dtype::kFloat32 && !IsDoublePrecision(source.dtype) &&
                      arithmetic == Dtype::kFloat64;
  const bool same = HoldsExactly(cast.arithmetic, source.dtype)
                        ? to_arithmetic || widens || cast.to == source.dtype
                        : to_arithmetic && cast.arithmetic == arithmetic;
  // Wider numbers that are read many times are better narrowed once.
  const bool narrows = BytesOf(source.dtype) > BytesOf(cast.to) && !cast.lengths.empty();
  if (!same || (narrows && std::ranges::count(argument.strides, 0) > 0)) return;
  const std::int64_t step = cast.lengths.empty() ? 0 : source.strides[0];
  argument = {source.buffer, source.dtype, source.elements,
              AddSizes(source.offset, MultiplySizes(argument.offset, step)), argument.strides};
  for (std::int64_t& stride : argument.strides) stride = MultiplySizes(stride, step);
}

// Whether each element of the map's target reads the element of `argument` at the same place.
bool ReadsInPlace(const Map& map, const Map::Argument& argument) {
  std::int64_t stride = 1;
  for (int axis = map.lengths.size() - 1; axis >= 0; --axis) {
    if (argument.strides[axis] != stride) return false;
    stride = MultiplySizes(stride, map.lengths[axis]);
  }
  return argument.offset == 0 && stride == argument.elements && stride != kTooLarge;
}

// Splits the map's axes so that one ends wherever one of `lengths` does. False if none can.
bool SplitAxesAs(const std::vector<std::int64_t>& lengths, Map& map) {
  // The number of elements within the end that is wanted.
  std::int64_t wanted = 1;
  for (int i = lengths.size() - 1; i > 0; --i) {
    wanted *= lengths[i];
    int axis = map.lengths.size() - 1;
    std::int64_t within = 1;
    while (within * map.lengths[axis] < wanted) within *= map.lengths[axis--];
    const std::int64_t faster = wanted / within;
    if (wanted % within != 0 || map.lengths[axis] % faster != 0) return false;
    if (faster == map.lengths[axis]) continue;
    map.lengths.insert(map.lengths.begin() + axis, map.lengths[axis] / faster);
    map.lengths[axis + 1] = faster;
    for (Map::Argument& argument : map.arguments) {
      argument.strides.insert(argument.strides.begin() + axis,
                              MultiplySizes(argument.strides[axis], faster));
    }
  }
  return true;
}

// The chain of `first` followed by that of `second`, whose argument `position` is the target of
// `first`. Nothing if they do not make one.
std::optional<Map> Joined(Map first, Map second, int position) {
  if (!LosesNothing(first, second.arithmetic)) return std::nullopt;
  if (!ReadsInPlace(second, second.arguments[position])) return std::nullopt;
  if (position == 1) {
    Operation& operation = second.operations[0];
    if (ArgumentsOf(operation.function) != 1) return std::nullopt;
    operation = {operation.function, IsComplex(first.to), !operation.swap};
  }
  second.arguments.erase(second.arguments.begin() + position);
  if (!SplitAxesAs(second.lengths, first) || !SplitAxesAs(first.lengths, second)) {
    return std::nullopt;
  }
  second.arguments.insert(second.arguments.begin(), first.arguments.begin(), first.arguments.end());
  second.operations.insert(second.operations.begin(), first.operations.begin(),
                           first.operations.end());
  MergeAxes(second);
  const bool fits = second.arguments.size() <= Map::kMaxArguments &&
                    second.operations.size() <= Map::kMaxOperations &&
                    second.arguments.size() * (second.lengths.size() + 1) <= Map::kMaxStrides;
  return fits ? std::optional(std::move(second)) : std::nullopt;
}

// Calls `visit(map, writer_of)` for each map in order, where `writer_of` holds the earlier map that
// writes each value, or null.
void ForEachMap(Graph& graph, auto visit) {
  std::vector<const Map*> writer_of(graph.value_bytes.size());
  for (Primitive& primitive : graph.primitives) {
    Map* map = std::get_if<Map>(&primitive);
    if (map == nullptr) continue;
    visit(*map, writer_of);
    writer_of[map->target] = map;
  }
}

}  // namespace

void MergeMaps(Graph& graph) {
  ForEachMap(graph, [](Map& map, const std::vector<const Map*>& writer_of) {
    for (Map::Argument& argument : map.arguments) {
      const Map* writer = writer_of[argument.buffer];
      if (writer != nullptr) SkipConversion(*writer, map.arithmetic, argument);
    }
    MergeAxes(map);
  });
  DropUnusedValues(graph);

  std::vector<int> readers(graph.value_bytes.size());
  for (const int output : graph.outputs) ++readers[output];
  for (Primitive& primitive : graph.primitives) {
    for (const int* value : ReadsOf(primitive)) ++readers[*value];
  }
  ForEachMap(graph, [&](Map& map, const std::vector<const Map*>& writer_of) {
    for (int position = 0; position < std::min<int>(2, map.arguments.size()); ++position) {
      const int value = map.arguments[position].buffer;
      if (writer_of[value] == nullptr || readers[value] > 1) continue;
      if (std::optional<Map> joined = Joined(*writer_of[value], map, position)) {
        map = *std::move(joined);
        return;
      }
    }
  });
  DropUnusedValues(graph);
}

}  // namespace spectrad
