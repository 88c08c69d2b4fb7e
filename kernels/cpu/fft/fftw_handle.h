#ifndef SPECTRAD_KERNELS_CPU_FFT_FFTW_HANDLE_H_
#define SPECTRAD_KERNELS_CPU_FFT_FFTW_HANDLE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/graph/primitives.h"

namespace spectrad::cpu {

// Whether FFTW gets a transform whole. It cannot be interrupted, and its planner serves one thread
// at a time, so it gets only those that take about a millisecond and plan in some hundredths of a
// second.
bool IsShort(const PlanKey& key);

// An FFTW plan for one transform on one thread, out of place.
//
// FFTW's bits change with the batch count, the thread count, the alignment and with measured
// planning. So the plan is estimated, and takes one transform from aligned memory. Thread-safe.
class FftwHandle {
 public:
  // A real transform has FFTW's sign whatever the key says: - for real input, + for real output.
  static absl::StatusOr<std::unique_ptr<FftwHandle>> Create(const PlanKey& key);
  static bool IsAligned(const void* address);

  virtual ~FftwHandle() = default;

  // Both addresses must be aligned. A transform with real output overwrites its input.
  virtual void Execute(const void* input, void* output) const = 0;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_FFTW_HANDLE_H_
