// The passes around a complex transform that make it a real one.
//
// cuFFT's own real plans mix the rows of a batch, so they are never used. A real axis of even
// length n is transformed as n / 2 complex numbers; one of odd length as n, with zero imaginary
// parts.

#ifndef SPECTRAD_KERNELS_CUDA_FFT_REAL_KERNELS_H_
#define SPECTRAD_KERNELS_CUDA_FFT_REAL_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

// One pass over `count` transforms of `key`.
struct RealPass {
  PlanKey key;
  std::int64_t count;
  double scale;
  const void* source;
  void* target;
  cudaStream_t stream;
};

// For real input: reals to complex numbers (odd n only), and the forward complex transform's result
// to scaled bins.
cudaError_t EnqueueWiden(const RealPass& pass);
cudaError_t EnqueueSpectrumToBins(const RealPass& pass);

// For real output: bins to the scaled input of the inverse complex transform, and its result to
// reals (odd n only).
cudaError_t EnqueueBinsToSpectrum(const RealPass& pass);
cudaError_t EnqueueRealParts(const RealPass& pass);

// For a complex transform: scales it. The source may be the target.
cudaError_t EnqueueScale(const RealPass& pass);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_REAL_KERNELS_H_
