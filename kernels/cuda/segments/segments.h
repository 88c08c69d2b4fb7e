// The Segments primitive: one task of the block kernel if a segment fits a block, and otherwise
// tiles of frames through a Transform.

#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/fft/transform.h"
#include "kernels/cuda/kernels.h"

namespace spectrad::cuda {

// At most a few tiles' worth, however long the signals.
std::int64_t SegmentsScratchBytes(const Gpu& gpu, const Segments& segments, std::int64_t rows);

std::int64_t SegmentsParts(const Gpu& gpu, const Segments& segments, std::int64_t rows);
absl::Status EnqueueSegments(const Gpu& gpu, const Segments& segments, const TransformPlan& plan,
                             const KernelCall& call, const StreamAndWorkArea& place);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_
