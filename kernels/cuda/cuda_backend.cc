#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "kernels/cuda/enqueue.h"
#include "kernels/cuda/fft/cufft_plan.h"
#include "kernels/cuda/fft/planner.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/lane.h"
#include "kernels/tensor/shape.h"

namespace spectrad {
namespace cuda {
namespace {

// From this size on, a result's own trip across PCIe is quicker than a copy from the staging.
constexpr std::int64_t kPinnedResultBytes = std::int64_t{128} << 10;

// Shows whether this build has code for the GPU, and whether cuFFT can plan and run there.
absl::Status TryOut(Gpu& gpu) {
  const PlanKey key = {.lengths = {1, 1, 1024}};
  ABSL_ASSIGN_OR_RETURN(const Stream stream, gpu.NewStream());
  ABSL_ASSIGN_OR_RETURN(const DeviceBytes zeros, gpu.Allocate(2 * key.input_bytes(), stream.get()));
  const std::string doing =
      absl::StrCat("running a kernel on sm_", gpu.properties().major, gpu.properties().minor);
  const Gather clear = {.axes = {{.length = 2 * key.points(), .valid = 0}}};
  ABSL_RETURN_IF_ERROR(Check(EnqueueGather(clear, 1, nullptr, zeros.get(), stream.get()), doing));
  ABSL_RETURN_IF_ERROR(block::PrepareKernels(gpu));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<CufftPlan> plan, CufftPlan::Create(gpu, key, 1));
  ABSL_RETURN_IF_ERROR(plan->Enqueue(zeros.get(), zeros.get() + key.input_bytes(), {stream.get()}));
  return Check(cudaStreamSynchronize(stream.get()), doing);
}

class GpuBackend final : public CudaBackend {
 public:
  GpuBackend(std::unique_ptr<Gpu> gpu, const std::string& helper_program)
      : gpu_(std::move(gpu)),
        device_{absl::StrCat("cuda:", gpu_->number()), gpu_->properties().name,
                static_cast<std::int64_t>(gpu_->properties().totalGlobalMem)},
        planner_(*gpu_, helper_program) {}

  Gpu& gpu() override { return *gpu_; }
  const Device& device() const override { return device_; }

  // A lane spends most of its time copying, so it takes several to fill PCIe both ways.
  BatchLimits batch_limits() const override {
    return {.lanes = kLanes,
            .long_lanes = 6,
            .max_batch_bytes = kMaxBatchBytes,
            .max_batch_cost = kMaxBatchCost,
            .eager_lanes = 3,
            .launch_cost = 100'000,
            .brief_cost = 3'000'000,
            .long_row_bytes = device_.memory_bytes / 2,
            .batches_together = 32,
            .turn_cost = 50 * kMaxBatchCost};
  }

  // An error that spoils the context comes back from every call; any other is reported only once.
  absl::Status Health() override {
    cudaGetLastError();
    ABSL_RETURN_IF_ERROR(gpu_->Use());
    return Check(cudaStreamSynchronize(cudaStreamPerThread), "running a batch");
  }

  std::int64_t WorkingBytes(const Program& program, std::int64_t rows) const override {
    std::int64_t work_area = 0;
    for (const PlanKey& key : program.plan_keys()) {
      work_area = std::max(work_area, planner_.WorkAreaBytes(key));
    }
    return AddSizes(MemoryBytes(*gpu_, program, rows), work_area);
  }

  std::int64_t PlanBytes(const PlanKey& key) const override { return planner_.TableBytes(key); }

  absl::StatusOr<std::unique_ptr<Lane>> NewLane() override {
    return cuda::NewLane(*gpu_, workspaces_);
  }

  absl::StatusOr<std::shared_ptr<Plan>> NewPlan(const PlanKey& key) override {
    return planner_.NewPlan(key);
  }

  void ReserveResults(std::int64_t bytes) override { gpu_->PinResults(bytes); }

  ResultMemory AllocateResult(std::int64_t bytes) override {
    if (bytes >= kPinnedResultBytes && gpu_->results() != nullptr) {
      ResultBytes pinned = gpu_->results()->Allocate(bytes);
      if (pinned != nullptr) return {std::move(pinned), Location::kPinned};
    }
    return {ResultFromHeap(bytes)};
  }

  std::shared_ptr<void> Pin(absl::Span<std::byte> pages) override { return gpu_->Pin(pages); }

  std::shared_ptr<std::byte> Keep(const std::shared_ptr<std::byte>& host,
                                  std::int64_t bytes) override {
    return gpu_->CopyOf({host.get(), static_cast<std::size_t>(bytes)}).value_or(nullptr);
  }

 private:
  const std::unique_ptr<Gpu> gpu_;
  const Device device_;
  Workspaces workspaces_{*gpu_};
  Planner planner_;
};

}  // namespace
}  // namespace cuda

absl::StatusOr<int> CountGpus() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::UnavailableError("there is no NVIDIA driver");
  }
  int count = 0;
  ABSL_RETURN_IF_ERROR(cuda::Check(cudaGetDeviceCount(&count), "looking for a GPU"));
  if (count == 0) return absl::UnavailableError("the driver shows no GPU");
  return count;
}

absl::StatusOr<std::unique_ptr<CudaBackend>> NewCudaBackend(int gpu, const CudaOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const int count, CountGpus());
  if (gpu >= count) {
    return absl::UnavailableError(absl::StrCat("the GPUs here are numbered 0 to ", count - 1));
  }
  ABSL_RETURN_IF_ERROR(cuda::LoadCufft());
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<cuda::Gpu> opened, cuda::Gpu::Open(gpu, options));
  ABSL_RETURN_IF_ERROR(cuda::TryOut(*opened));
  return std::make_unique<cuda::GpuBackend>(std::move(opened), options.helper_program);
}

}  // namespace spectrad
