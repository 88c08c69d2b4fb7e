#include "server/grpc/burst.h"

#include <utility>

#include "grpc/event_engine/event_engine.h"

namespace spectrad {
namespace {

// Answers can lead to more jobs, and those to more answers. The thread has other duties too.
constexpr int kMostRounds = 4;

thread_local Burst burst;

void RunFirst(std::deque<Burst::Task>& tasks) {
  Burst::Task task = std::move(tasks.front());
  tasks.pop_front();
  task();
}

void RunElsewhere(Burst::Task task) {
  grpc_event_engine::experimental::GetDefaultEventEngine()->Run(std::move(task));
}

}  // namespace

void Burst::Run(absl::FunctionRef<void()> event) {
  if (burst.open_) return event();
  burst.open_ = true;
  burst.rounds_ = 0;
  event();
  while (burst.Advance()) {
  }
  burst.open_ = false;
}

bool Burst::Advance() {
  if (!callbacks_.empty()) {
    RunFirst(callbacks_);
  } else if (!jobs_.empty()) {
    ++rounds_;
    batcher_->RunHere(std::exchange(jobs_, {}));
  } else if (!writes_.empty()) {
    RunFirst(writes_);
  } else {
    return false;
  }
  return true;
}

void Burst::AddCallback(Task callback) {
  if (!burst.open_) return RunElsewhere(std::move(callback));
  burst.callbacks_.push_back(std::move(callback));
}

void Burst::AddJob(Batcher& batcher, Job job) {
  if (!burst.open_ || burst.rounds_ >= kMostRounds || !batcher.IsBrief(job) ||
      (!burst.jobs_.empty() && burst.batcher_ != &batcher)) {
    return batcher.Submit(std::move(job));
  }
  burst.batcher_ = &batcher;
  burst.jobs_.push_back(std::move(job));
}

void Burst::AddWrite(Task write) {
  if (!burst.open_) return RunElsewhere(std::move(write));
  burst.writes_.push_back(std::move(write));
}

bool Burst::IsOpen() { return burst.open_; }

bool Burst::IsIdle() {
  return burst.callbacks_.empty() && burst.jobs_.empty() && burst.writes_.empty();
}

}  // namespace spectrad
