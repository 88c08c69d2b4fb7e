// Chooses how many lines and threads a block has.

#ifndef SPECTRAD_KERNELS_CUDA_BLOCK_GEOMETRY_H_
#define SPECTRAD_KERNELS_CUDA_BLOCK_GEOMETRY_H_

#include <cstdint>

#include "kernels/cuda/block/line_layout.h"
#include "kernels/cuda/block/stages.h"
#include "kernels/cuda/runtime.h"

namespace spectrad::cuda::block {

struct Geometry {
  // Only its fields on blocks, teams and shared memory are set.
  Task task;
  int threads;
  int shared_bytes;
  // How many blocks should share a multiprocessor. A specialized kernel leaves registers for them.
  int blocks_at_once = 1;
};

// The threads that take all of a line at once.
int FullTeam(const LineLayout& layout);

// What a task does, as far as that bears on its blocks.
struct Workload {
  std::int64_t lines;
  // If neighbouring lines lie side by side in global memory: the bytes of a point there. A block
  // then takes enough lines to use whole sectors.
  int column_bytes;
};

// Divides the lines among blocks. The size of a team, which sets the order of a trend's sums, does
// not depend on their number.
Geometry GeometryFor(const Gpu& gpu, const LineLayout& layout, const Workload& work);

}  // namespace spectrad::cuda::block

#endif  // SPECTRAD_KERNELS_CUDA_BLOCK_GEOMETRY_H_
