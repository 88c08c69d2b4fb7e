#include "kernels/program/builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace spectrad {
namespace {

View DenseView(int buffer, const TensorType& type, const Axes& order) {
  View view = {buffer, 1, type.dtype, type.shape, Shape(type.shape.size())};
  for (const int axis : std::views::reverse(order)) {
    view.strides[axis] = view.buffer_elements;
    view.buffer_elements = MultiplySizes(view.buffer_elements, type.shape[axis]);
  }
  return view;
}

bool CopiesWholeBuffer(const Gather& gather) {
  if (gather.from != gather.to) return false;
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

Axes View::OrderEndingWith(const Axes& last) const {
  Axes order;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::count(last, axis) == 0) order.push_back(axis);
  }
  std::ranges::sort(
      order, [&](int a, int b) { return std::pair(strides[b], a) < std::pair(strides[a], b); });
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

View Builder::NewValue(const TensorType& type, const Axes& order) {
  program_.buffer_bytes.push_back(type.bytes());
  return DenseView(program_.buffer_bytes.size() - 1, type, order);
}

View Builder::AddInput(const TensorType& type, const Axes& order) {
  View view = NewValue(type, order);
  program_.inputs.push_back({view.buffer, type.bytes()});
  return view;
}

void Builder::AddOutput(const View& view, const Axes& order) {
  const TensorType type = {view.dtype, view.shape};
  program_.outputs.push_back({Dense(view, type, order).buffer, type.bytes()});
}

void Builder::Add(Primitive primitive) { program_.primitives.push_back(std::move(primitive)); }

View Builder::Dense(const View& view, const TensorType& type, const Axes& order) {
  const std::int64_t elements = ElementCount(type.shape);
  if (elements == 0) return NewValue(type, order);
  Gather gather = {.source = view.buffer,
                   .from = view.dtype,
                   .to = type.dtype,
                   .source_elements = view.buffer_elements};
  if (ElementCount(view.shape) == 0) {
    gather.axes = {{.length = elements, .valid = 0}};
  } else {
    for (const int axis : order) {
      const std::int64_t length = type.shape[axis];
      gather.axes.push_back({length, std::min(length, view.shape[axis]), view.strides[axis]});
    }
    gather.axes = MergeAxes(gather.axes);
  }
  if (CopiesWholeBuffer(gather)) return DenseView(view.buffer, type, order);
  View dense = NewValue(type, order);
  gather.target = dense.buffer;
  Add(std::move(gather));
  return dense;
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
