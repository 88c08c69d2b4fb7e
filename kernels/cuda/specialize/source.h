// Writes the CUDA source of a specialized kernel. It is a list of calls to the code that the
// general kernel runs too, so both give the same bits:
//
//   RunMove(64, block, [&](TeamMember member, auto& fragment) {
//     RunAction<ActionKind{3}>(96, block, member, fragment);
//     ...
//   });
//   if (EndStage(64, block)) { ... }
//   RunStage<StageKind{1}, 16>(512, block);

#ifndef SPECTRAD_KERNELS_CUDA_SPECIALIZE_SOURCE_H_
#define SPECTRAD_KERNELS_CUDA_SPECIALIZE_SOURCE_H_

#include <string>

#include "kernels/cuda/specialize/task_shape.h"

namespace spectrad::cuda {

inline constexpr char kSpecializedKernelName[] = "RunSpecializedTask";

std::string SourceOf(const TaskShape& shape);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SPECIALIZE_SOURCE_H_
