#ifndef SPECTRAD_KERNELS_CPU_CPU_BACKEND_H_
#define SPECTRAD_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend/backend.h"

namespace spectrad {

// Runs programs with FFTW on `cores` cores. Lanes run small batches side by side; a long row also
// spreads over a pool of threads.
std::unique_ptr<Backend> NewCpuBackend(int cores);

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_CPU_CPU_BACKEND_H_
