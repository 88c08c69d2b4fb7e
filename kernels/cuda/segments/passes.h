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
};

// Writes the plan's input for each segment of the tile.
cudaError_t EnqueueFrames(const Segments& segments, SegmentTile tile, std::byte* frames,
                          const KernelCall& call);

// Takes the tile's spectra to the target, as powers or folded. Tiles must come in order.
cudaError_t EnqueuePowers(const Segments& segments, SegmentTile tile, const std::byte* spectra,
                          const KernelCall& call);

// Whether one kernel can do the whole primitive. It depends on the plan's key alone.
bool CanFuse(const Segments& segments);
cudaError_t EnqueueFused(const Segments& segments, const KernelCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_PASSES_H_
