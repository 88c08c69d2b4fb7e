#include "kernels/cuda/workspace.h"

#include <utility>

#include "absl/status/status_macros.h"

namespace spectrad::cuda {

absl::Status Workspaces::AddUnlessFull() {
  const Lock lock(mutex_);
  if (count_ == kLanes) return absl::OkStatus();
  auto added = std::make_unique<Workspace>();
  ABSL_ASSIGN_OR_RETURN(added->stream, gpu_.NewStream());
  ABSL_ASSIGN_OR_RETURN(added->staging, gpu_.AllocatePinned(kStagingBytes));
  ABSL_ASSIGN_OR_RETURN(added->block, gpu_.Allocate(kDeviceBytes, added->stream.get()));
  ABSL_ASSIGN_OR_RETURN(added->work_area, gpu_.Allocate(kWorkAreaBytes, added->stream.get()));
  ABSL_RETURN_IF_ERROR(Check(cudaStreamSynchronize(added->stream.get()), "making a lane"));
  free_.push_back(std::move(added));
  ++count_;
  return absl::OkStatus();
}

std::unique_ptr<Workspace> Workspaces::Take() {
  const Lock lock(mutex_);
  while (free_.empty()) takers_.Sleep(mutex_);
  std::unique_ptr<Workspace> taken = std::move(free_.back());
  free_.pop_back();
  return taken;
}

void Workspaces::Put(std::unique_ptr<Workspace> workspace) {
  SleepingThreads::Wakeup taker;
  const Lock lock(mutex_);
  free_.push_back(std::move(workspace));
  taker = takers_.TakeOne();
}

}  // namespace spectrad::cuda
