// Transforms that are small enough for a block's shared memory, of any kind and up to three axes.
//
// They need no plan, so a new shape holds up nobody, and one launch runs many different shapes.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_BLOCK_TRANSFORM_H_
#define SPECTRAD_KERNELS_CUDA_FFT_BLOCK_TRANSFORM_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

// False also for a complex transform of one axis whose length is a power of two from 64 on: cuFFT
// is several times as fast there, and needs no other launch. Shorter ones would take it up to a
// million launches a tile, until its plan for many at once is built.
bool RunsInBlock(const PlanKey& key);

// `count` transforms of a key that RunsInBlock(), each multiplied by `scale`.
struct BlockTransform {
  PlanKey key;
  std::int64_t count;
  double scale;
  // As in Transform.
  bool in_range;
  const std::byte* source;
  std::byte* target;
};

// None of them may write what another reads.
cudaError_t EnqueueBlockTransforms(absl::Span<const BlockTransform> transforms,
                                   cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_BLOCK_TRANSFORM_H_
