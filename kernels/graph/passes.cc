#include "kernels/graph/passes.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"

namespace spectrad {

void MergeEqualValues(Graph& graph) {
  std::vector<int> merged_into(graph.value_bytes.size());
  std::iota(merged_into.begin(), merged_into.end(), 0);
  // From a primitive with its results blanked out, to its place among those that are kept.
  absl::flat_hash_map<Primitive, int> seen;
  for (Primitive& primitive : std::exchange(graph.primitives, {})) {
    for (int* value : ReadsOf(primitive)) *value = merged_into[*value];
    Primitive work = primitive;
    for (int* value : WritesOf(work)) *value = 0;
    const auto [first, is_new] = seen.try_emplace(std::move(work), graph.primitives.size());
    if (is_new) {
      graph.primitives.push_back(std::move(primitive));
      continue;
    }
    const ValueFields kept = WritesOf(graph.primitives[first->second]);
    const ValueFields dropped = WritesOf(primitive);
    for (int i = 0; i < kept.size(); ++i) merged_into[*dropped[i]] = *kept[i];
  }
  for (int& output : graph.outputs) output = merged_into[output];
  for (Graph::Check& check : graph.checks) check.value = merged_into[check.value];
}

void DropUnusedValues(Graph& graph) {
  std::vector<bool> used(graph.value_bytes.size());
  const auto is_used = [&](const int* value) -> bool { return used[*value]; };
  for (const int output : graph.outputs) used[output] = true;
  std::vector<Primitive> kept;
  for (Primitive& primitive : std::views::reverse(graph.primitives)) {
    if (std::ranges::none_of(WritesOf(primitive), is_used)) continue;
    for (const int* value : ReadsOf(primitive)) used[*value] = true;
    for (const int* value : WritesOf(primitive)) used[*value] = true;
    kept.push_back(std::move(primitive));
  }
  graph.primitives.assign(kept.rbegin(), kept.rend());
  std::erase_if(graph.inputs, [&](const Graph::Input& input) { return !used[input.value]; });
  std::erase_if(graph.checks, [&](const Graph::Check& check) { return !used[check.value]; });
}

Program AssignBuffers(const Graph& graph) {
  Program program;
  program.primitives = graph.primitives;
  const int end = program.primitives.size();
  // The last primitive that reads each value; `end` for an output.
  std::vector<int> last_read(graph.value_bytes.size(), -1);
  for (int i = 0; i < end; ++i) {
    for (const int* value : ReadsOf(program.primitives[i])) last_read[*value] = i;
  }
  std::vector<int> outputs = graph.outputs;
  for (const Graph::Check& check : graph.checks) outputs.push_back(check.value);
  for (const int output : outputs) last_read[output] = end;

  std::vector<int> buffer_of(graph.value_bytes.size(), -1);
  std::vector<int> busy_until;
  const auto place = [&](int value, int now) {
    int& buffer = buffer_of[value];
    if (buffer >= 0) return buffer;
    buffer = std::ranges::find_if(busy_until, [&](int until) { return until < now; }) -
             busy_until.begin();
    busy_until.resize(std::max<int>(busy_until.size(), buffer + 1));
    program.buffer_bytes.resize(busy_until.size());
    busy_until[buffer] = std::max(now, last_read[value]);
    program.buffer_bytes[buffer] = std::max(program.buffer_bytes[buffer], graph.value_bytes[value]);
    return buffer;
  };
  const auto port = [&](int value, int now) {
    program.cost = AddSizes(program.cost, graph.value_bytes[value]);
    return Program::Port{place(value, now), graph.value_bytes[value]};
  };

  for (const Graph::Input& input : graph.inputs) program.inputs.push_back(port(input.value, -1));
  for (int i = 0; i < end; ++i) {
    Primitive& primitive = program.primitives[i];
    for (int* value : ReadsOf(primitive)) *value = place(*value, i);
    for (int* value : WritesOf(primitive)) *value = place(*value, i);
    program.cost = AddSizes(program.cost, CostOf(primitive));
  }
  for (const int output : outputs) program.outputs.push_back(port(output, end));
  program.hash = absl::HashOf(program);
  return program;
}

}  // namespace spectrad
