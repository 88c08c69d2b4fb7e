// The primitives that have a file each. `buffers` holds the address of each of the program's
// buffers.

#ifndef SPECTRAD_KERNELS_CPU_KERNELS_H_
#define SPECTRAD_KERNELS_CPU_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/fft/fft.h"
#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

void RunGather(const Gather& gather, std::int64_t rows, const void* source, void* target,
               Workers& workers);

void RunMap(const Map& map, std::int64_t rows, std::byte* const* buffers, Workers& workers);

template <HasFormula T>
void RunFormula(const T& primitive, std::int64_t rows, std::byte* const* buffers, Workers& workers);

// What each thread of RunSelect() allocates at most.
std::int64_t SelectScratchBytes(const Select& select);
void RunSelect(const Select& select, std::int64_t rows, const void* source, void* values,
               std::int64_t* indices, Workers& workers);

void RunWindow(const Window& window, std::int64_t rows, std::byte* const* buffers,
               Workers& workers);
// A thread takes one partial at a time, and holds one segment and its spectrum.
void RunSegments(const Segments& segments, const Fft& fft, std::int64_t rows,
                 std::byte* const* buffers, Workers& workers);

void RunPeaks(const MarkPeaks& mark, std::int64_t rows, std::byte* const* buffers,
              Workers& workers);
void RunPeaks(const PickPeaks& pick, std::int64_t rows, std::byte* const* buffers,
              Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_KERNELS_H_
