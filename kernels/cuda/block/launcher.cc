#include "kernels/cuda/block/launcher.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "kernels/cuda/block/entry_points.h"

namespace spectrad::cuda::block {

absl::Status PrepareKernels(const Gpu& gpu) {
  const int bytes = gpu.properties().sharedMemPerBlockOptin;
  ABSL_RETURN_IF_ERROR(Check(EntryPoints<float>::AllowSharedBytes(bytes), "loading a kernel"));
  return Check(EntryPoints<double>::AllowSharedBytes(bytes), "loading a kernel");
}

absl::Status LaunchTask(const BuiltTask& task, cudaStream_t stream) {
  SharedLaunch alone;
  ABSL_RETURN_IF_ERROR(alone.Add(task, stream));
  return alone.Flush(stream);
}

absl::Status SharedLaunch::Add(const BuiltTask& task, cudaStream_t stream) {
  if (task.bytes.size() > sizeof(Launch)) return absl::InternalError("a task has too many stages");
  Task head;
  std::memcpy(&head, task.bytes.data(), sizeof(head));
  Pending& pending = pending_[task.double_precision];
  if (pending.bytes + task.bytes.size() > sizeof(Launch)) {
    ABSL_RETURN_IF_ERROR(Flush(task.double_precision, stream));
  }
  std::ranges::copy(task.bytes, pending.launch.bytes + pending.bytes);
  pending.bytes += task.bytes.size();
  pending.blocks += head.blocks;
  pending.threads = std::max(pending.threads, task.threads);
  pending.shared_bytes = std::max(pending.shared_bytes, task.shared_bytes);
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
  if (std::exchange(pending.bytes, 0) == 0) return absl::OkStatus();
  const auto run = double_precision ? EntryPoints<double>::Run : EntryPoints<float>::Run;
  return Check(
      run(pending.launch, std::exchange(pending.blocks, 0), std::exchange(pending.threads, 0),
          std::exchange(pending.shared_bytes, 0), stream),
      "transforming");
}

}  // namespace spectrad::cuda::block
