#ifndef SPECTRAD_KERNELS_CPU_SELECT_H_
#define SPECTRAD_KERNELS_CPU_SELECT_H_

#include <cstdint>

#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

// What each thread of RunSelect() allocates at most.
std::int64_t SelectScratchBytes(const Select& select);

void RunSelect(const Select& select, std::int64_t rows, const void* source, void* values,
               std::int64_t* indices, Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_SELECT_H_
