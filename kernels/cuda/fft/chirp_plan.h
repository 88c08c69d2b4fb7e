#ifndef SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_
#define SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cuda/fft/complex_plan.h"

namespace spectrad::cuda {

class TransformPlan;

// Bluestein's algorithm, for one axis with a prime factor that is too large for a block.
//
// With the chirp c[j] = exp(-i pi j^2 / n), a transform is c times the convolution of x c with
// conj(c). That is one Transform there and back, of a smooth length, with the products in its
// chains. Few such lengths are used, so ever new lengths share their plans.
class ChirpPlan final : public ComplexPlan {
 public:
  // In place of the kTileBytes of cuFFT's plans.
  static constexpr std::int64_t kTileBytes = std::int64_t{32} << 20;

  // Here and below, `key` must be of the complex domain.
  static bool Takes(const PlanKey& key);
  static PlanKey ConvolutionKey(const PlanKey& key);
  // Without those of the convolution's plan.
  static std::int64_t TableBytes(const PlanKey& key);
  static std::int64_t ScratchBytes(const Gpu& gpu, const PlanKey& key, std::int64_t count);

  // `convolution` is the plan of ConvolutionKey().
  static absl::StatusOr<std::shared_ptr<ChirpPlan>> Create(
      Gpu& gpu, const PlanKey& key, std::shared_ptr<TransformPlan> convolution);

  absl::Status Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                       std::byte* scratch, const StreamAndWorkArea& place) override;

 private:
  ChirpPlan(const PlanKey& key, std::shared_ptr<TransformPlan> convolution)
      : key_(key), convolution_(std::move(convolution)) {}

  const PlanKey key_;
  const std::shared_ptr<TransformPlan> convolution_;
  std::shared_ptr<std::byte> chirp_;
  std::shared_ptr<std::byte> spectrum_;
};

}  // namespace spectrad::cuda

#endif  // SPECTRAD_KERNELS_CUDA_FFT_CHIRP_PLAN_H_
