#include "kernels/cuda/fft/checked_plan.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <vector>

#include "absl/status/status_macros.h"

namespace spectrad::cuda {
namespace {

template <typename Real>
std::vector<std::byte> Noise(std::int64_t bytes) {
  std::mt19937_64 generator(1);
  std::uniform_real_distribution<Real> uniform(-1, 1);
  std::vector<std::byte> noise(bytes);
  for (std::int64_t i = 0; i < bytes; i += sizeof(Real)) {
    const Real value = uniform(generator);
    std::memcpy(&noise[i], &value, sizeof(Real));
  }
  return noise;
}

// Places in a batch of `count`: the first, the last, and some between, both even and odd. A short
// transform gets more, since two algorithms could agree on a few numbers by chance.
std::vector<std::int64_t> ProbePlaces(std::int64_t count, std::int64_t points) {
  const std::int64_t probes =
      std::min(std::max<std::int64_t>(2, count / 2), std::clamp<std::int64_t>(512 / points, 4, 64));
  std::vector<std::int64_t> places(probes);
  for (std::int64_t i = 0; i < probes; ++i)
    places[i] = (i * (count - 1) / (probes - 1) & ~1) | i % 2;
  places.back() = count - 1;
  return places;
}

}  // namespace

absl::StatusOr<std::shared_ptr<CheckedPlan>> CheckedPlan::Create(Gpu& gpu, PlanHelper& helper,
                                                                 WorkerPool& planners,
                                                                 const PlanKey& key) {
  std::shared_ptr<CheckedPlan> plan(new CheckedPlan(gpu, helper, planners, key));
  helper.Rehearse(key, 1);
  ABSL_ASSIGN_OR_RETURN(plan->sizes_[0].plan, CufftPlan::Create(gpu, key, 1));
  plan->sizes_[0].state = Size::kReady;
  return plan;
}

absl::Status CheckedPlan::Enqueue(std::int64_t count, const std::byte* source, std::byte* target,
                                  std::byte* /*scratch*/, const StreamAndWorkArea& place) {
  int size = std::bit_width<std::uint64_t>(count - 1);
  const int wanted = size;
  for (std::int64_t done = 0; done < count; done += std::int64_t{1} << size) {
    // A launch starts at a multiple of its size, and so stays within the rounded count.
    size = BestSize(wanted);
    while (done % (std::int64_t{1} << size) != 0 || sizes_[size].state != Size::kReady) --size;
    const std::int64_t offset = done * key_.input_bytes();
    ABSL_RETURN_IF_ERROR(sizes_[size].plan->Enqueue(source + offset, target + offset, place));
  }
  return absl::OkStatus();
}

int CheckedPlan::BestSize(int wanted) {
  while (sizes_[wanted].state == Size::kRejected) --wanted;
  Size::State unasked = Size::kUnasked;
  if (sizes_[wanted].state.compare_exchange_strong(unasked, Size::kBuilding)) {
    ++gpu_.counters().plans_pending;
    planners_.Post([weak = weak_from_this(), wanted, &gpu = gpu_] {
      if (const std::shared_ptr<CheckedPlan> self = weak.lock()) self->Build(wanted);
      --gpu.counters().plans_pending;
    });
  }
  while (sizes_[wanted].state != Size::kReady) --wanted;
  return wanted;
}

void CheckedPlan::Build(int size) {
  const std::int64_t count = std::int64_t{1} << size;
  helper_.Rehearse(key_, count);
  absl::StatusOr<std::unique_ptr<CufftPlan>> plan = CufftPlan::Create(gpu_, key_, count);
  const absl::StatusOr<bool> agrees = plan.ok() ? AgreesWithOne(**plan, count) : plan.status();
  if (agrees.value_or(false)) {
    sizes_[size].plan = *std::move(plan);
    sizes_[size].state = Size::kReady;
  } else if (!agrees.ok() && ++sizes_[size].failures < 3) {
    sizes_[size].state = Size::kUnasked;  // Memory may be free by the next time.
  } else {
    ++gpu_.counters().plans_rejected;
    sizes_[size].state = Size::kRejected;
  }
}

// Runs rows of noise among rows of NaN, and each of them alone.
absl::StatusOr<bool> CheckedPlan::AgreesWithOne(CufftPlan& plan, std::int64_t count) {
  const std::int64_t row = key_.input_bytes();
  const std::vector<std::int64_t> places = ProbePlaces(count, key_.points());
  const std::int64_t probe_bytes = places.size() * row;
  const std::vector<std::byte> noise =
      key_.double_precision ? Noise<double>(probe_bytes) : Noise<float>(probe_bytes);
  std::vector<std::byte> batched(probe_bytes);
  std::vector<std::byte> alone(probe_bytes);

  ABSL_ASSIGN_OR_RETURN(const Stream stream, gpu_.NewStream());
  const StreamAndWorkArea place = {stream.get()};
  ABSL_ASSIGN_OR_RETURN(const DeviceBytes source, gpu_.Allocate(count * row, place.stream));
  ABSL_ASSIGN_OR_RETURN(const DeviceBytes target, gpu_.Allocate(count * row, place.stream));
  const auto copy = [&](void* to, const void* from) {
    return Check(cudaMemcpyAsync(to, from, row, cudaMemcpyDefault, place.stream), "testing a plan");
  };
  ABSL_RETURN_IF_ERROR(
      Check(cudaMemsetAsync(source.get(), 0xff, count * row, place.stream), "testing a plan"));
  for (int i = 0; i < places.size(); ++i) {
    ABSL_RETURN_IF_ERROR(copy(source.get() + places[i] * row, &noise[i * row]));
  }
  ABSL_RETURN_IF_ERROR(plan.Enqueue(source.get(), target.get(), place));
  for (int i = 0; i < places.size(); ++i) {
    ABSL_RETURN_IF_ERROR(copy(&batched[i * row], target.get() + places[i] * row));
  }
  for (int i = 0; i < places.size(); ++i) {
    ABSL_RETURN_IF_ERROR(copy(source.get(), &noise[i * row]));
    ABSL_RETURN_IF_ERROR(sizes_[0].plan->Enqueue(source.get(), target.get(), place));
    ABSL_RETURN_IF_ERROR(copy(&alone[i * row], target.get()));
  }
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(place.stream), "testing a plan"));
  return batched == alone;
}

}  // namespace spectrad::cuda
