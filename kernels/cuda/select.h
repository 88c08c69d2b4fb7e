#ifndef SPECTRAD_KERNELS_CUDA_SELECT_H_
#define SPECTRAD_KERNELS_CUDA_SELECT_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/program/primitives.h"

namespace spectrad::cuda {

std::int64_t SelectScratchBytes(const Select& select, std::int64_t rows);

cudaError_t EnqueueSelect(const Select& select, std::int64_t rows, const void* source, void* values,
                          std::int64_t* indices, void* scratch, cudaStream_t stream);

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_SELECT_H_
