// Finds and applies the shifts of kernels/formulas/exponents.h. Real is float or double.

#ifndef SPECTRAD_KERNELS_CPU_NORMALIZE_H_
#define SPECTRAD_KERNELS_CPU_NORMALIZE_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/workers.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

// The shift for a run of `count` numbers.
template <typename Real>
int ShiftOf(const Real* run, std::int64_t count, Workers& workers);

// Multiplies `count` numbers by `first` and then by `second`. `to` may be `from`.
template <typename Real>
void CopyScaled(const Real* from, std::int64_t count, Real first, Real second, Real* to,
                Workers& workers);

// `buffers` holds the address of each of the program's buffers.
void RunFindShifts(const FindShifts& find, std::int64_t rows, std::byte* const* buffers,
                   Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_NORMALIZE_H_
