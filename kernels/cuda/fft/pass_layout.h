// Cuts a transform into passes over global memory. The shape alone decides.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_PASS_LAYOUT_H_
#define SPECTRAD_KERNELS_CUDA_FFT_PASS_LAYOUT_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/block/line_layout.h"
#include "kernels/cuda/block/stages.h"

namespace spectrad::cuda {

// One launch of the block kernel: each transform is cut into `lines`, which are transformed apart.
struct PassLayout {
  block::LineLayout line;
  std::int64_t lines = 1;
  // The points of a line, on either side of the pass.
  block::LineIndexing signal = {};
  block::LineIndexing spectrum = {};
};

// The passes of a forward transform, in order. An inverse one takes them backward.
//
// A transform that fits a block has one. Several axes have one for each group of neighbouring axes
// that fits. One long axis has two, by the four-step algorithm: it is taken as a matrix, whose
// columns are transformed and multiplied by roots of unity, and whose rows are then transformed and
// written as columns.
struct PassLayouts {
  // No passes if the transform needs cuFFT or Bluestein's algorithm in global memory. Without
  // `best`, it takes the first way to cut a long axis that it finds, which is quicker.
  static PassLayouts For(const PlanKey& key, int shared_bytes, bool best);

  absl::InlinedVector<PassLayout, 3> passes = {};
  bool four_step = false;
};

// How many complex numbers one transform has between two passes, at most.
std::int64_t MostPointsBetweenPasses(const PlanKey& key);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_PASS_LAYOUT_H_
