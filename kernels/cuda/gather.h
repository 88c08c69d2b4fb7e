#ifndef SPECTRAD_KERNELS_CUDA_GATHER_H_
#define SPECTRAD_KERNELS_CUDA_GATHER_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/graph/primitives.h"

namespace spectrad::cuda {

cudaError_t EnqueueGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
                          cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_GATHER_H_
