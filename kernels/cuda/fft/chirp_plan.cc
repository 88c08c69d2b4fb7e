#include "kernels/cuda/fft/chirp_plan.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/fft/checked_plan.h"
#include "kernels/cuda/fft/chirp_kernels.h"

namespace spectrad::cuda {
namespace {

PlanKey PaddedKey(const PlanKey& key) {
  const std::int64_t length = std::bit_ceil<std::uint64_t>(2 * key.lengths[2] - 1);
  return {.double_precision = key.double_precision, .lengths = {1, 1, length}};
}

class ChirpPlan final : public ComplexPlan {
 public:
  // `padded` is null if one kernel does all.
  ChirpPlan(Gpu& gpu, const PlanKey& key, std::shared_ptr<ComplexPlan> padded)
      : gpu_(gpu), key_(key), padded_key_(PaddedKey(key)), padded_(std::move(padded)) {}

  absl::Status Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                       const StreamAndWorkArea& place) override {
    ChirpPass pass = {key_, padded_key_.lengths[2], count, place.stream};
    if (padded_ == nullptr) return Check(EnqueueWholeChirp(pass, source, target), "transforming");

    // Two buffers of rows and the chirp's spectrum. cuFFT gets the rest of the work area.
    const std::int64_t tile =
        std::min<std::int64_t>(TileCount(padded_key_), std::bit_ceil<std::uint64_t>(count));
    const std::int64_t tile_bytes = tile * padded_key_.input_bytes();
    const std::int64_t bytes = 2 * tile_bytes + padded_key_.input_bytes();
    auto* rows = static_cast<std::byte*>(place.work_area);
    StreamAndWorkArea rest = place;
    DeviceBytes larger_area;
    if (bytes > place.work_area_bytes) {
      ABSL_ASSIGN_OR_RETURN(larger_area, gpu_.Allocate(bytes, place.stream));
      rows = larger_area.get();
    } else {
      rest = {place.stream, rows + bytes, place.work_area_bytes - bytes};
    }
    std::byte* spectra = rows + tile_bytes;
    std::byte* chirp = spectra + tile_bytes;
    for (std::int64_t done = 0; done < count; done += tile) {
      const std::int64_t offset = done * key_.input_bytes();
      pass.count = std::min(tile, count - done);
      ABSL_RETURN_IF_ERROR(
          Check(EnqueueChirpIn(pass, source + offset, rows, spectra), "transforming"));
      if (done == 0) {
        ABSL_RETURN_IF_ERROR(padded_->Enqueue(1, spectra, chirp, rest));
      }
      ABSL_RETURN_IF_ERROR(padded_->Enqueue(pass.count, rows, spectra, rest));
      ABSL_RETURN_IF_ERROR(Check(EnqueueChirpProduct(pass, spectra, chirp), "transforming"));
      ABSL_RETURN_IF_ERROR(padded_->Enqueue(pass.count, spectra, rows, rest));
      ABSL_RETURN_IF_ERROR(Check(EnqueueChirpOut(pass, rows, target + offset), "transforming"));
    }
    return absl::OkStatus();
  }

 private:
  Gpu& gpu_;
  const PlanKey key_;
  const PlanKey padded_key_;
  const std::shared_ptr<ComplexPlan> padded_;
};

}  // namespace

bool ChirpPlanner::Takes(const PlanKey& key) {
  const std::uint64_t n = key.points();
  if (key.points() != key.lengths[2] || std::has_single_bit(n)) return false;
  // Smooth lengths grow rare, and a long one takes far less time and memory with a plan of its own.
  return n <= (key.smooth() ? 1U << 16 : 1U << 31);
}

std::int64_t ChirpPlanner::WorkBytes(const PlanKey& key) {
  return 4 * PaddedKey(key).input_bytes();
}

absl::StatusOr<std::shared_ptr<ComplexPlan>> ChirpPlanner::NewPlan(const PlanKey& key) {
  const PlanKey padded_key = PaddedKey(key);
  if (padded_key.input_bytes() <= kWholeChirpBytes) {
    return std::make_shared<ChirpPlan>(gpu_, key, nullptr);
  }
  const Lock lock(mutex_);
  std::shared_ptr<ComplexPlan>& padded = padded_[padded_key];
  if (padded == nullptr) {
    ABSL_ASSIGN_OR_RETURN(padded, CheckedPlan::Create(gpu_, planners_, padded_key));
  }
  return std::make_shared<ChirpPlan>(gpu_, key, padded);
}

}  // namespace spectrad::cuda
