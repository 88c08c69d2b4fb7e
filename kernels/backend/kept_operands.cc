#include "kernels/backend/kept_operands.h"

#include <utility>

namespace spectrad {
namespace {

// Makes a primitive read all its rows from the start of buffer `to` in place of buffer `from`, if
// it has a stride between rows. One that has none is left as it is.
struct Redirect {
  int from;
  int to;
  // One row keeps its stride, so that a dense input stays dense and needs no more scratch.
  bool one_row;

  void Change(int& buffer, std::int64_t& row_stride) const {
    if (buffer != from) return;
    buffer = to;
    if (!one_row) row_stride = 0;
  }
  void Change(auto& source) const { Change(source.buffer, source.elements); }
  void Change(Chain& chain) const {
    for (Runs& argument : chain.arguments) Change(argument);
  }

  void operator()(Gather& gather) const { Change(gather.source, gather.source_elements); }
  void operator()(FindShifts& find) const { Change(find.source, find.source_elements); }
  void operator()(Transform& transform) const {
    Change(transform.input.runs);
    for (Chain* chain : {&transform.input.chain, &transform.between, &transform.output.chain})
      Change(*chain);
  }
  void operator()(Segments& segments) const { Change(segments.output.chain); }
  void operator()(Map& map) const {
    for (Map::Argument& argument : map.arguments) Change(argument);
  }
  void operator()(Convolve& convolve) const {
    Change(convolve.pairs.first);
    Change(convolve.pairs.second);
  }
  void operator()(Take& take) const {
    Change(take.source);
    Change(take.indices);
  }
  void operator()(Concatenate& concatenate) const {
    for (Concatenate::Part& part : concatenate.parts) Change(part.source);
  }
  void operator()(Matmul& matmul) const {
    Change(matmul.source);
    Change(matmul.matrix);
  }
  void operator()(Upfirdn& upfirdn) const { Change(upfirdn.taps); }
  void operator()(auto& /*other*/) const {}
};

// Redirects the readers of the value that `from` holds at first. False if one cannot follow.
bool RedirectInput(Program& program, Redirect redirect) {
  const int from = redirect.from;
  const auto is_from = [from](const int* buffer) { return *buffer == from; };
  for (Primitive& primitive : program.primitives) {
    std::visit(redirect, primitive);
    if (std::ranges::any_of(ReadsOf(primitive), is_from)) return false;
    if (std::ranges::any_of(WritesOf(primitive), is_from)) return true;
  }
  return std::ranges::count(program.outputs, from, &Program::Port::buffer) == 0;
}

}  // namespace

std::optional<ProgramWithKeptOperands> UseKeptOperands(const Program& program, Batch& batch) {
  std::optional<ProgramWithKeptOperands> result;
  for (int i = 0; i < program.inputs.size(); ++i) {
    if (program.inputs[i].bytes == 0) continue;
    const Place place = batch.InputPlace(i, 0);
    if (place.location != Location::kDevice || place.bytes.size() != program.inputs[i].bytes ||
        place.repeats != batch.rows()) {
      continue;
    }
    ProgramWithKeptOperands next = result ? *result : ProgramWithKeptOperands{program};
    Program& changed = next.program;
    const int to = changed.buffer_bytes.size();
    if (!RedirectInput(changed, {changed.inputs[i].buffer, to, batch.rows() == 1})) continue;
    changed.inputs[i].bytes = 0;
    changed.buffer_bytes.push_back(0);
    next.kept.push_back(place.bytes.data());
    result = std::move(next);
  }
  return result;
}

}  // namespace spectrad
