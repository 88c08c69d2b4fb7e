// The Segments primitive: one fused kernel where there is one, else tiles of frames through cuFFT.

#ifndef SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_
#define SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/fft/complex_plan.h"
#include "kernels/cuda/kernels.h"

namespace spectrad::cuda {

// At most three tiles' worth, however long the signals.
std::int64_t SegmentsScratchBytes(const Segments& segments, std::int64_t rows);

std::int64_t SegmentsParts(const Segments& segments, std::int64_t rows);
absl::Status EnqueueSegments(const Segments& segments, Plan& plan, const KernelCall& call,
                             const StreamAndWorkArea& place);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SEGMENTS_SEGMENTS_H_
