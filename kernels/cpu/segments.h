// The Window and Segments primitives. `buffers` holds the address of each of the program's buffers.

#ifndef SPECTRAD_KERNELS_CPU_SEGMENTS_H_
#define SPECTRAD_KERNELS_CPU_SEGMENTS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/fft/fft.h"
#include "kernels/cpu/workers.h"

namespace spectrad::cpu {

void RunWindow(const Window& window, std::int64_t rows, std::byte* const* buffers,
               Workers& workers);

// A thread takes one lane at a time, and holds one segment and its spectrum.
void RunSegments(const Segments& segments, const Fft& fft, std::int64_t rows,
                 std::byte* const* buffers, Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_SEGMENTS_H_
