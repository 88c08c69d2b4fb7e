// The primitives that need no plan. `buffers` holds the address of each of the program's
// buffers.

#ifndef SPECTRAD_KERNELS_CUDA_KERNELS_H_
#define SPECTRAD_KERNELS_CUDA_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

struct KernelCall {
  std::int64_t rows;
  std::byte* const* buffers;
  std::byte* scratch;
  cudaStream_t stream;
  // As PartsOf() in enqueue.h counts them.
  std::int64_t part = 0;
};

cudaError_t EnqueueGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
                          cudaStream_t stream);

cudaError_t EnqueueKernel(const Map& map, const KernelCall& call);

// 1 for a primitive that has no formula.
std::int64_t FormulaParts(const Primitive& primitive, std::int64_t rows);
template <HasFormula T>
cudaError_t EnqueueKernel(const T& primitive, const KernelCall& call);

// These need SweepScratchBytes().
cudaError_t EnqueueKernel(const FindShifts& find, const KernelCall& call);
cudaError_t EnqueueKernel(const Window& window, const KernelCall& call);

std::int64_t PeaksScratchBytes(const MarkPeaks& mark, std::int64_t rows);
cudaError_t EnqueueKernel(const MarkPeaks& mark, const KernelCall& call);

std::int64_t PeaksScratchBytes(const PickPeaks& pick, std::int64_t rows);
std::int64_t PickParts(const PickPeaks& pick);
cudaError_t EnqueueKernel(const PickPeaks& pick, const KernelCall& call);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_KERNELS_H_
