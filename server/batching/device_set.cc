#include "server/batching/device_set.h"

#include <utility>

#include "kernels/trace/trace.h"

namespace spectrad {
namespace {

absl::Status DeviceLost() {
  return absl::UnavailableError("the device has failed, and the server is stopping");
}

}  // namespace

DeviceSet::DeviceSet(absl::Span<Backend* const> backends, PlanCache::Options each, OnLost on_lost)
    : backends_(backends.begin(), backends.end()), on_lost_(std::move(on_lost)) {
  for (Backend* backend : backends) plans_.emplace_back(*backend, each);
}

PlanCache::Counts DeviceSet::plan_counts() const {
  PlanCache::Counts sum;
  for (const PlanCache& plans : plans_) {
    const PlanCache::Counts counts = plans.counts();
    sum = {sum.hits + counts.hits, sum.misses + counts.misses, sum.evictions + counts.evictions,
           sum.bytes + counts.bytes};
  }
  return sum;
}

absl::Status DeviceSet::Diagnose(int device, absl::Status error) {
  const absl::Status health = backend(device).Health();
  if (health.ok()) return error;
  if (!lost_.exchange(true) && on_lost_) on_lost_(health);
  return DeviceLost();
}

void DeviceSet::Run(Lane& lane, absl::Span<Scheduler::Dispatch> dispatches, WorkerPool* copy_pool,
                    RunningBatch::AwaitTurnOf await_turn) {
  const int device = dispatches[0].device;
  const auto run = [&](absl::Span<const Scheduler::Dispatch> some) {
    if (lost_) return DeviceLost();
    const Trace trace("run");
    absl::InlinedVector<RunningBatch, 8> batches;
    absl::InlinedVector<Lane::Work, 8> works;
    batches.reserve(some.size());
    for (const Scheduler::Dispatch& dispatch : some) {
      works.push_back({*dispatch.queue->program, dispatch.queue->devices[device].plans,
                       batches.emplace_back(backend(device), copy_pool, dispatch, await_turn)});
    }
    absl::Status status = lane.RunTogether(works);
    // The job that was running keeps the device's own error, which says more.
    if (!status.ok() && !absl::IsCancelled(status)) Diagnose(device, status).IgnoreError();
    return status;
  };
  const absl::Status status = run(dispatches);
  if (status.ok()) return;
  const bool shared = dispatches.size() > 1 || dispatches[0].pieces.size() > 1;
  for (Scheduler::Dispatch& dispatch : dispatches) {
    for (Scheduler::Piece& piece : dispatch.pieces) {
      const Scheduler::Dispatch alone = {.queue = dispatch.queue,
                                         .pieces = {{piece.queued, piece.job_row, 0, piece.rows}},
                                         .rows = piece.rows,
                                         .device = device};
      piece.status = shared ? run({&alone, 1}) : status;
    }
  }
}

}  // namespace spectrad
