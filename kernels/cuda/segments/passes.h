// The kernels around the transform of segments that are too long for a block.

#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_PASSES_H_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_PASSES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/kernels.h"

namespace spectrad::cuda {

// Consecutive segments, counted through all signals of all rows.
struct SegmentTile {
  std::int64_t first;
  std::int64_t count;
  // For each, the power of two that its frame and its spectrum lack.
  std::int32_t* exponents;
};

// Writes the plan's input and the exponent for each segment of the tile. The call's scratch has
// SweepScratchBytes() for the frames.
cudaError_t EnqueueFrames(const Segments& segments, SegmentTile tile, std::byte* frames,
                          const KernelCall& call);

// Takes the tile's spectra to their places in `target`, which is dense: as they are, as powers or
// folded. With `powers`, the spectra are already real powers. Tiles must come in order.
cudaError_t EnqueueResults(const Segments& segments, SegmentTile tile, const std::byte* spectra,
                           bool powers, std::byte* target, cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_PASSES_H_
