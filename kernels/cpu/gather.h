#ifndef SPECTRAD_KERNELS_CPU_GATHER_H_
#define SPECTRAD_KERNELS_CPU_GATHER_H_

#include <cstdint>

#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

void RunGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
               Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_GATHER_H_
