// The graph that steps are lowered to, and the passes that turn it into a Program:
//
//   MergeEqualValues(graph);
//   DropUnusedValues(graph);
//   Program program = AssignBuffers(graph);
//
// No pass changes a bit of any result.

#ifndef SPECTRAD_KERNELS_GRAPH_PASSES_H_
#define SPECTRAD_KERNELS_GRAPH_PASSES_H_

#include <cstdint>
#include <vector>

#include "kernels/graph/program.h"
#include "kernels/graph/rows.h"

namespace spectrad {

// Numbered values, each of which is an input or is written by one primitive.
struct Graph {
  struct Input {
    int value = 0;
    Feed feed;
  };

  // The size of each value in one row.
  std::vector<std::int64_t> value_bytes;
  std::vector<Input> inputs;
  std::vector<int> outputs;
  // Each comes after those that write what it reads.
  std::vector<Primitive> primitives;
};

// Where two primitives do the same to the same values, keeps only the first.
void MergeEqualValues(Graph& graph);

// Removes the primitives and the inputs that no output depends on.
void DropUnusedValues(Graph& graph);

// Gives each value a buffer, taking over one whose last reader has run where it can. The program's
// inputs and outputs are the graph's, in order.
Program AssignBuffers(const Graph& graph);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_PASSES_H_
