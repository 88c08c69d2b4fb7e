// The MarkPeaks and PickPeaks primitives. `buffers` holds the address of each of the program's
// buffers.

#ifndef SPECTRAD_KERNELS_CPU_PEAKS_H_
#define SPECTRAD_KERNELS_CPU_PEAKS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

void RunPeaks(const MarkPeaks& mark, std::int64_t rows, std::byte* const* buffers,
              Workers& workers);
void RunPeaks(const PickPeaks& pick, std::int64_t rows, std::byte* const* buffers,
              Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_PEAKS_H_
