#include "kernels/program/builder.h"

#include <algorithm>
#include <utility>

namespace spectrad {
namespace {

bool CopiesWholeBuffer(const Gather& gather) {
  if (gather.from != gather.to || gather.offset != 0) return false;
  const std::int64_t all = gather.source_elements;
  return gather.axes.empty() ? all == 1
                             : gather.axes.size() == 1 && gather.axes[0] == GatherAxis{all, all, 1};
}

// Renumbers the buffers so that a value takes over one whose last reader has run.
void ShareBuffers(Program& program) {
  const std::vector<std::int64_t> value_bytes = std::exchange(program.buffer_bytes, {});
  const int end = program.primitives.size();
  std::vector<int> last_use(value_bytes.size(), -1);
  for (int i = 0; i < end; ++i) {
    for (const int* value : BuffersOf(program.primitives[i])) last_use[*value] = i;
  }
  for (const Program::Port& output : program.outputs) last_use[output.buffer] = end;

  std::vector<int> buffer_of(value_bytes.size(), -1);
  std::vector<int> busy_until;
  const auto place = [&](int& value, int now) {
    int& buffer = buffer_of[value];
    if (buffer < 0) {
      buffer = std::ranges::find_if(busy_until, [&](int until) { return until < now; }) -
               busy_until.begin();
      if (buffer == busy_until.size()) {
        busy_until.push_back(0);
        program.buffer_bytes.push_back(0);
      }
      busy_until[buffer] = last_use[value];
      program.buffer_bytes[buffer] = std::max(program.buffer_bytes[buffer], value_bytes[value]);
    }
    value = buffer;
  };
  for (Program::Port& input : program.inputs) place(input.buffer, -1);
  for (int i = 0; i < end; ++i) {
    for (int* value : BuffersOf(program.primitives[i])) place(*value, i);
  }
  for (Program::Port& output : program.outputs) place(output.buffer, end);
}

}  // namespace

View Builder::NewValue(const TensorType& type, const Axes& order) {
  program_.buffer_bytes.push_back(type.bytes());
  return DenseView(program_.buffer_bytes.size() - 1, type, order);
}

View Builder::AddInput(const Input& input) {
  Origins origins;
  const TensorType type = rows_.Add(input, origins);
  View view = NewValue(type, MemoryOrder(type.shape.size(), input.column_major));
  view.origins = std::move(origins);
  program_.inputs.push_back({view.buffer, type.bytes()});
  return view;
}

void Builder::AddOutput(const View& view, bool column_major) {
  const View dense = Dense(view, view.type(), MemoryOrder(view.rank(), column_major));
  program_.outputs.push_back({dense.buffer, view.type().bytes()});
}

void Builder::Add(Primitive primitive) { program_.primitives.push_back(std::move(primitive)); }

View Builder::Dense(const View& view, const TensorType& type, const Axes& order,
                    const Shape& rotations) {
  const std::int64_t elements = ElementCount(type.shape);
  if (elements == 0) return NewValue(type, order).From(view, {});
  Gather gather = {.source = view.buffer,
                   .from = view.dtype,
                   .to = type.dtype,
                   .source_elements = view.buffer_elements};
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
  if (CopiesWholeBuffer(gather)) return DenseView(view.buffer, type, order).From(view, {});
  const View dense = NewValue(type, order);
  gather.target = dense.buffer;
  Add(std::move(gather));
  return dense.From(view, {});
}

View Builder::InPrecision(const View& view, bool double_precision) {
  View result = view;
  for (const Dtype precision : {view.dtype, double_precision ? Dtype::kFloat64 : view.dtype}) {
    const Dtype dtype = IsComplex(view.dtype) ? ComplexFor(precision) : RealFor(precision);
    if (dtype != result.dtype) result = Dense(result, {dtype, view.shape}, view.Order());
  }
  return result;
}

Program Builder::Finish() && {
  ShareBuffers(program_);
  std::int64_t& cost = program_.cost;
  for (const Program::Port& input : program_.inputs) cost = AddSizes(cost, input.bytes);
  for (const Program::Port& output : program_.outputs) cost = AddSizes(cost, output.bytes);
  for (const Primitive& primitive : program_.primitives) cost = AddSizes(cost, CostOf(primitive));
  return std::move(program_);
}

}  // namespace spectrad
