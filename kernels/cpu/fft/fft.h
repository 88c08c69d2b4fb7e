#ifndef SPECTRAD_KERNELS_CPU_FFT_FFT_H_
#define SPECTRAD_KERNELS_CPU_FFT_FFT_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cpu/fft/footprint.h"
#include "kernels/cpu/fft/scratch.h"
#include "kernels/cpu/grain.h"
#include "kernels/cpu/workers.h"

namespace spectrad::cpu {

// One unscaled transform of any kind and shape. FFTW runs a short one. A longer one
// is made of short ones, in a way that depends on its key alone. Thread-safe.
class Fft {
 public:
  virtual ~Fft() = default;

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
template <typename Kept = Scratch>
void ForEachTransform(const PlanKey& key, std::int64_t count, Workers& workers, const auto& body) {
  if (!RunsSideBySide(key)) {
    Kept scratch;
    for (std::int64_t i = 0; i < count && workers.Proceed(); ++i) body(i, scratch);
    return;
  }
  const std::int64_t grain =
      count <= GrainFor(Transform{.plan = key}.Cost()) ? count : FftGrainFor(key.points());
  workers.ParallelFor(count, grain, [&](std::int64_t begin, std::int64_t end) {
    Kept scratch;
    for (std::int64_t i = begin; i < end; ++i) body(i, scratch);
  });
}

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_FFT_H_
