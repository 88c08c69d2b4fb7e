// The graph that steps are lowered to, and the passes that turn it into a Program:
//
//   MergeEqualValues(graph);
//   MergeMaps(graph);
//   FuseTransforms(graph);
//   Program program = AssignBuffers(graph);
//
// No pass changes a bit of any result.

#ifndef SPECTRAD_KERNELS_GRAPH_PASSES_H_
#define SPECTRAD_KERNELS_GRAPH_PASSES_H_

#include <cstdint>
#include <string>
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

  // One int32, which a primitive sets if its data are invalid for this reason.
  struct Check {
    int value = 0;
    std::string reason;
  };

  // The size of each value in one row.
  std::vector<std::int64_t> value_bytes;
  std::vector<Input> inputs;
  std::vector<int> outputs;
  std::vector<Check> checks;
  // Each comes after those that write what it reads.
  std::vector<Primitive> primitives;
};

// Where two primitives do the same to the same values, keeps only the first.
void MergeEqualValues(Graph& graph);

// Joins a Map with the one before it, if it is that one's only reader and both compute in the same
// precision. A Map also reads the source of a mere conversion directly. Neither changes a bit.
void MergeMaps(Graph& graph);

// Has each Transform and Segments do the Maps, copies and maxima next to it, and joins a Transform
// with its opposite. What is left over is dropped.
void FuseTransforms(Graph& graph);

// Removes the primitives and the inputs that no output depends on, with their checks.
void DropUnusedValues(Graph& graph);

// Gives each value a buffer, taking over one whose last reader has run where it can. The program's
// inputs and outputs are the graph's, in order, and the checks are its last outputs.
Program AssignBuffers(const Graph& graph);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_GRAPH_PASSES_H_
