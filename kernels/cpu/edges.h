// Takes one transform's points through the edges of kernels/graph/edges.h.

#ifndef SPECTRAD_KERNELS_CPU_EDGES_H_
#define SPECTRAD_KERNELS_CPU_EDGES_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

// One run of a primitive, which its transform has as `points` dense floats of type `dtype`.
struct DenseRun {
  // Counted through all rows, each of which has `count`.
  std::int64_t number;
  std::int64_t count;
  Dtype dtype;
  std::int64_t points;
  // The address of each of the program's buffers.
  std::byte* const* buffers;
};

// Whether the edge has nothing to do, so that the transform can use each run where it lies.
bool IsDirect(const Edge& edge, Dtype dtype, std::int64_t points);
std::byte* AddressOf(const Runs& runs, const DenseRun& run);

// A few hundred points at a time go through all of a chain, so these stay in the cache.
void ReadEdge(const Edge& edge, const DenseRun& run, std::byte* to, Workers& workers);
void WriteEdge(const Edge& edge, std::optional<FoldKind> fold, const DenseRun& run,
               const std::byte* from, Workers& workers);
void ApplyChain(const Chain& chain, const DenseRun& run, std::byte* points, Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_EDGES_H_
