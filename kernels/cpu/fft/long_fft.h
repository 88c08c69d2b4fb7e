#ifndef SPECTRAD_KERNELS_CPU_FFT_LONG_FFT_H_
#define SPECTRAD_KERNELS_CPU_FFT_LONG_FFT_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cpu/fft/columns.h"
#include "kernels/cpu/fft/footprint.h"
#include "kernels/cpu/fft/scratch.h"

namespace spectrad::cpu {

// One unscaled complex transform of any length, made of short ones, so that it plans at once,
// spreads over the workers, and can stop at any time. Real is float or double. Thread-safe.
template <typename Real>
class LongFft {
 public:
  static absl::StatusOr<std::unique_ptr<LongFft>> Create(std::int64_t n, bool inverse);
  // `has_room` says whether Run() gets any.
  static Footprint FootprintOf(std::int64_t n, bool has_room);

  virtual ~LongFft() = default;

  // Reads every element before it writes any. `room` is null, or n elements that it may use in
  // between. The writer may put element i at room[i], but the reader must not look there.
  virtual void Run(Reader<Real> read, Complex<Real>* room, Writer<Real> write, Scratch& scratch,
                   Workers& workers) const = 0;
};

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_LONG_FFT_H_
