#include "kernels/cuda/block/launcher.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/block/entry_points.h"
#include "kernels/cuda/specialize/specializer.h"

namespace spectrad::cuda::block {

absl::Status PrepareKernels(const Gpu& gpu) {
  const int bytes = gpu.properties().sharedMemPerBlockOptin;
  ABSL_RETURN_IF_ERROR(Check(EntryPoints<float>::AllowSharedBytes(bytes), "loading a kernel"));
  return Check(EntryPoints<double>::AllowSharedBytes(bytes), "loading a kernel");
}

absl::Status LaunchTask(const Gpu& gpu, const BuiltTask& task, cudaStream_t stream) {
  SharedLaunch alone(gpu);
  ABSL_RETURN_IF_ERROR(alone.Add(task, stream));
  return alone.Flush(stream);
}

absl::Status SharedLaunch::Add(const BuiltTask& task, cudaStream_t stream) {
  if (task.bytes.size() > sizeof(Launch)) return absl::InternalError("a task has too many stages");
  auto& [launch, tasks, all] = pending_[task.double_precision];
  if (all.bytes.size() + task.bytes.size() > sizeof(Launch)) {
    ABSL_RETURN_IF_ERROR(Flush(task.double_precision, stream));
  }
  std::ranges::copy(task.bytes, launch.bytes + all.bytes.size());
  ++tasks;
  all = {{launch.bytes, all.bytes.size() + task.bytes.size()},
         task.double_precision,
         all.blocks + task.blocks,
         std::max(all.threads, task.threads),
         std::max(all.shared_bytes, task.shared_bytes),
         task.blocks_at_once,
         all.points + task.points};
  return absl::OkStatus();
}

absl::Status SharedLaunch::Flush(cudaStream_t stream) {
  ABSL_RETURN_IF_ERROR(Flush(false, stream));
  return Flush(true, stream);
}

void SharedLaunch::Clear() {
  for (Pending& pending : pending_) pending = {};
}

absl::Status SharedLaunch::Flush(bool double_precision, cudaStream_t stream) {
  Pending& pending = pending_[double_precision];
  const int tasks = std::exchange(pending.tasks, 0);
  if (tasks == 0) return absl::OkStatus();
  const BuiltTask all = std::exchange(pending.all, {});
  if (cudaKernel_t kernel = tasks == 1 ? gpu_.specializer().Find(all) : nullptr) {
    void* parameter = &pending.launch;
    return Check(
        cudaLaunchKernel(kernel, all.blocks, all.threads, &parameter, all.shared_bytes, stream),
        "transforming");
  }
  const auto run = double_precision ? EntryPoints<double>::Run : EntryPoints<float>::Run;
  return Check(run(pending.launch, all.blocks, all.threads, all.shared_bytes, stream),
               "transforming");
}

}  // namespace spectrad::cuda::block
