#ifndef SPECTRAD_KERNELS_CPU_FFT_FFT_H_
#define SPECTRAD_KERNELS_CPU_FFT_FFT_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/cpu/fft/footprint.h"
#include "kernels/cpu/fft/scratch.h"
#include "kernels/cpu/workers.h"

namespace spectrad::cpu {

// The CPU's plan: one unscaled transform of any kind and shape. FFTW runs a short one. A longer one
// is made of short ones, in a way that depends on its key alone. Thread-safe.
class Fft : public Plan {
 public:
  static absl::StatusOr<std::shared_ptr<Fft>> Create(const PlanKey& key);
  static Footprint FootprintOf(const PlanKey& key);

  // Transforms `factor` times the source, and leaves that as it was.
  virtual void Run(const std::byte* source, double factor, std::byte* target, Scratch& scratch,
                   Workers& workers) const = 0;
};

// Whether transforms of `key` are each given to one thread. Others have work for all threads, and
// large scratch, so they run one after another.
bool RunsSideBySide(const PlanKey& key);

// Calls `body(i, scratch)` for each of `count` transforms of `key`.
void ForEachTransform(const PlanKey& key, std::int64_t count, Workers& workers,
                      absl::FunctionRef<void(std::int64_t, Scratch&)> body);

// The Transform primitive.
void RunTransform(const Transform& transform, const Fft& fft, std::int64_t rows,
                  std::byte* const* buffers, Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_FFT_H_
