// The kernels of Bluestein's algorithm, which turns a transform of any length n into a convolution
// with a chirp, and that into forward transforms of a power of two, at least 2n - 1.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_CHIRP_KERNELS_H_
#define SPECTRAD_KERNELS_CUDA_FFT_CHIRP_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

// `count` transforms. `key` is complex and has one axis.
struct ChirpPass {
  PlanKey key;
  std::int64_t padded;
  std::int64_t count;
  cudaStream_t stream;
};

// The most bytes in a padded row for EnqueueWholeChirp().
inline constexpr std::int64_t kWholeChirpBytes = 32 << 10;

// All of the algorithm in one kernel.
cudaError_t EnqueueWholeChirp(const ChirpPass& pass, const void* source, void* target);

// Or in passes. This one fills the padded `rows`, and `chirp` as one more. Transform both.
cudaError_t EnqueueChirpIn(const ChirpPass& pass, const void* source, void* rows, void* chirp);
// Multiplies the spectra, in place. Transform `rows` again.
cudaError_t EnqueueChirpProduct(const ChirpPass& pass, void* rows, const void* chirp);
cudaError_t EnqueueChirpOut(const ChirpPass& pass, const void* rows, void* target);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_CHIRP_KERNELS_H_
