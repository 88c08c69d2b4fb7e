// The Transform primitive. Each run goes through its edges and both ways before the next is begun,
// so a short one stays in the cache.

#ifndef SPECTRAD_KERNELS_CPU_FFT_TRANSFORM_H_
#define SPECTRAD_KERNELS_CPU_FFT_TRANSFORM_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/cpu/fft/fft.h"

namespace spectrad::cpu {

// The CPU's Plan.
struct FftPlan final : Plan {
  static absl::StatusOr<std::shared_ptr<FftPlan>> Create(const PlanKey& key);
  static std::int64_t TableBytes(const PlanKey& key);

  std::shared_ptr<Fft> forth;
  // Only with `and_back`.
  std::shared_ptr<Fft> back;
};

// With the points that go through its edges.
Footprint FootprintOf(const Transform& transform);

void RunTransform(const Transform& transform, const FftPlan& plan, std::int64_t rows,
                  std::byte* const* buffers, Workers& workers);

}  // namespace spectrad::cpu

#endif  // SPECTRAD_KERNELS_CPU_FFT_TRANSFORM_H_
