#include "kernels/graph/builder.h"

#include <algorithm>
#include <utility>

namespace spectrad {
namespace {

bool CopiesWholeValue(const Gather& gather) {
  if (gather.from != gather.to || gather.offset != 0) return false;
  const std::int64_t all = gather.source_elements;
  return gather.axes.empty() ? all == 1
                             : gather.axes.size() == 1 && gather.axes[0] == GatherAxis{all, all, 1};
}

}  // namespace

View Builder::NewValue(const TensorType& type, const Axes& order) {
  graph_.value_bytes.push_back(type.bytes());
  return DenseView(graph_.value_bytes.size() - 1, type, order);
}

View Builder::AddInput(ShapedMessage tensor, const TensorType& type, bool column_major) {
  Origins origins;
  View view = NewValue(rows_.AddTensor(tensor, type, column_major, origins),
                       MemoryOrder(type.shape.size(), column_major));
  view.origins = std::move(origins);
  graph_.inputs.push_back({view.value, rows_.FeedOf(tensor)});
  // Any byte but 0 is true in a request. Within a graph, it is always 1.
  if (type.dtype != Dtype::kBool) return view;
  return AddMap(Broadcast::Of(view), {}, Dtype::kFloat32, Dtype::kBool);
}

int Builder::AddScalar(std::string_view name, double number) {
  const auto [scalar, is_new] = scalars_.try_emplace({name, number});
  if (is_new) {
    scalar->second = NewValue({Dtype::kFloat64}, {}).value;
    graph_.inputs.push_back({scalar->second, {.scalars = {number}}});
  }
  return scalar->second;
}

View Builder::AddScalarOperand(double number, Dtype dtype) {
  const int position = scalar_operands_.value_or(graph_.inputs.size());
  if (!scalar_operands_) graph_.inputs.push_back({NewValue({}, {}).value, {}});
  scalar_operands_ = position;
  Graph::Input& input = graph_.inputs[position];
  // Finish() fills in the length of the input.
  View scalar = DenseView(input.value, {Dtype::kFloat64}, {});
  scalar.offset = input.feed.scalars.size();
  input.feed.scalars.push_back(number);
  return AddMap(Broadcast::Of(scalar), {}, Dtype::kFloat64, dtype);
}

int Builder::AddCheck(std::string_view reason) {
  const int value = NewValue({Dtype::kInt32}, {}).value;
  graph_.checks.push_back({value, scope_.path + std::string(reason)});
  return value;
}

void Builder::AddOutput(const View& view) {
  const Axes order = MemoryOrder(view.rank(), rows_.column_major());
  graph_.outputs.push_back(Dense(view, view.type(), order).value);
}

View Builder::Dense(const View& view, const TensorType& type, const Axes& order,
                    const Shape& rotations) {
  const std::int64_t elements = ElementCount(type.shape);
  if (elements == 0) return NewValue(type, order).WithOriginsOf(view, {});
  Gather gather = {.source = view.value,
                   .from = view.dtype,
                   .to = type.dtype,
                   .source_elements = view.value_elements};
  if (view.empty()) {
    gather.axes = {{.length = elements, .valid = 0}};
  } else {
    for (const int axis : order) {
      const std::int64_t length = type.shape[axis];
      gather.axes.push_back({length, std::min(length, view.shape[axis]), view.strides[axis],
                             rotations.empty() ? 0 : rotations[axis]});
    }
    gather.axes = MergeAxes(gather.axes);
    gather.offset = view.offset;
  }
  if (CopiesWholeValue(gather)) return DenseView(view.value, type, order).WithOriginsOf(view, {});
  const View dense = NewValue(type, order);
  gather.target = dense.value;
  Add(std::move(gather));
  return dense.WithOriginsOf(view, {});
}

View Builder::Zeros(const View& empty, const TensorType& type, const Axes& order) {
  return Dense(empty, type, order).WithOriginsOf({}, {});
}

View Builder::AddMap(const Broadcast& arguments, std::vector<Operation> operations,
                     Dtype arithmetic, Dtype to) {
  View result = NewValue({to, arguments.shape}, arguments.order);
  result.origins = arguments.origins;
  if (result.empty()) return result;
  Map map = {.operations = std::move(operations),
             .arithmetic = arithmetic,
             .target = result.value,
             .to = to};
  for (const int axis : arguments.order) map.lengths.push_back(arguments.shape[axis]);
  for (const View& view : arguments.views) {
    map.arguments.push_back({view.value, view.dtype, view.value_elements, view.offset});
    for (const int axis : arguments.order) {
      map.arguments.back().strides.push_back(view.shape[axis] == 1 ? 0 : view.strides[axis]);
    }
  }
  MergeAxes(map);
  Add(std::move(map));
  return result;
}

View Builder::Cast(const View& view, Dtype to) {
  const Dtype from = view.dtype;
  if (from == to) return view;
  // The arithmetic holds the source or is the target, so that nothing is rounded twice.
  Dtype arithmetic = RealFor(IsInteger(to) || IsDoublePrecision(from) ? from : to);
  if (IsInteger(to) ? IsInteger(from) || from == Dtype::kBool
                    : from == Dtype::kInt64 && !IsDoublePrecision(to)) {
    arithmetic = Dtype::kInt64;
  }
  return AddMap(Broadcast::Of(view), {}, arithmetic, to);
}

View Builder::InPrecision(const View& view, bool double_precision) {
  View result = view;
  for (const Dtype precision : {view.dtype, double_precision ? Dtype::kFloat64 : view.dtype}) {
    const Dtype dtype = IsComplex(view.dtype) ? ComplexFor(precision) : RealFor(precision);
    if (dtype != result.dtype) result = Dense(result, {dtype, view.shape}, view.Order());
  }
  return result;
}

Graph Builder::Finish() && {
  if (!scalar_operands_) return std::move(graph_);
  const Graph::Input& input = graph_.inputs[*scalar_operands_];
  const std::int64_t count = input.feed.scalars.size();
  graph_.value_bytes[input.value] = count * sizeof(double);
  for (Primitive& primitive : graph_.primitives) {
    Map* map = std::get_if<Map>(&primitive);
    if (map != nullptr && map->arguments[0].buffer == input.value)
      map->arguments[0].elements = count;
  }
  return std::move(graph_);
}

}  // namespace spectrad
