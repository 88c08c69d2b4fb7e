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
  return view;
}

int Builder::AddScalar(std::string_view name, double number) {
  const auto [scalar, is_new] = scalars_.try_emplace({name, number});
  if (is_new) {
    scalar->second = NewValue({Dtype::kFloat64}, {}).value;
    graph_.inputs.push_back({scalar->second, {.scalar = number}});
  }
  return scalar->second;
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

View Builder::InPrecision(const View& view, bool double_precision) {
  View result = view;
  for (const Dtype precision : {view.dtype, double_precision ? Dtype::kFloat64 : view.dtype}) {
    const Dtype dtype = IsComplex(view.dtype) ? ComplexFor(precision) : RealFor(precision);
    if (dtype != result.dtype) result = Dense(result, {dtype, view.shape}, view.Order());
  }
  return result;
}

}  // namespace spectrad
