// The whole Segments primitive as one task of the block kernel. Only the raw samples are read. For
// a fold, a line is one partial of one signal, and takes one of its segments in each round, so
// little is written.

#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_FUSED_H_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_FUSED_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/block/line_plan.h"
#include "kernels/cuda/kernels.h"

namespace spectrad::cuda {

std::int64_t FusedParts(const Segments& segments, std::int64_t rows);
absl::Status EnqueueFused(const Gpu& gpu, const Segments& segments, const block::LinePlan& plan,
                          const KernelCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_FUSED_H_
