#ifndef SPECTRAD_KERNELS_CPU_GATHER_H_
#define SPECTRAD_KERNELS_CPU_GATHER_H_

#include <cstdint>

#include "kernels/program/primitives.h"
#include "kernels/threads/worker_pool.h"

namespace spectrad::cpu {

void RunGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
               WorkerPool& pool);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_GATHER_H_
