// The kernels of the Segments primitive.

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

// Takes the tile's spectra to the target: as they are, as powers or folded. Tiles must come in
// order.
cudaError_t EnqueueResults(const Segments& segments, SegmentTile tile, const std::byte* spectra,
                           const KernelCall& call);

// Whether one kernel can do the whole primitive. It depends on the plan's key alone.
bool CanFuse(const Segments& segments);
std::int64_t FusedParts(const Segments& segments, std::int64_t rows);
cudaError_t EnqueueFused(const Segments& segments, const KernelCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_PASSES_H_
