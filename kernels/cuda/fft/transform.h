// The Transform primitive, in one kernel of ours if it is small, or else as tiles of complex
// transforms with our own passes around them.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_
#define SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cuda/fft/complex_plan.h"

namespace spectrad::cuda {

// The key of the ComplexPlan that does the work of `key`.
PlanKey ComplexKeyFor(const PlanKey& key);

// The room that a source or target of `bytes` needs, since plans round their count up.
std::int64_t WithSpareRows(std::int64_t bytes);

// How many transforms a lane starts before it waits: whole tiles.
std::int64_t TransformsPerPart(const PlanKey& key);

// Here and below, `count` stands in for the transform's own.
std::int64_t TransformScratchBytes(const Transform& transform, std::int64_t count);

// `plan` is a ComplexPlan, unless the key RunsInBlock().
absl::Status EnqueueTransforms(const Transform& transform, Plan& plan, std::int64_t count,
                               const std::byte* source, std::byte* target, std::byte* scratch,
                               const StreamAndWorkArea& place);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_TRANSFORM_H_
