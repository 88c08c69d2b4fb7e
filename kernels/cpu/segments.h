// The Window and Segments primitives. `buffers` holds the address of each of the program's buffers.

#ifndef SPECTRAD_KERNELS_CPU_SEGMENTS_H_
#define SPECTRAD_KERNELS_CPU_SEGMENTS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/cpu/fftw_plan.h"

namespace spectrad::cpu {

void RunWindow(const Window& window, std::int64_t rows, std::byte* const* buffers);

// Each thread holds one segment and its spectrum at a time.
absl::Status RunSegments(const Segments& segments, const FftwPlan& plan, std::int64_t rows,
                         std::byte* const* buffers, WorkerPool& pool);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_SEGMENTS_H_
