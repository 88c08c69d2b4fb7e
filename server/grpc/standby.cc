#include "server/grpc/standby.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "kernels/threads/mutex.h"

namespace spectrad {

using std::chrono::steady_clock;

constexpr int kSpinsBetweenYields = 256;

void Standby::Run(Task task) {
  if (State waiting = kWaiting;
      state_ == kWaiting && state_.compare_exchange_strong(waiting, kHandingOver)) {
    next_ = std::move(task);
    state_ = kHandedOver;
    return;
  }
  while (RunAndCount(std::exchange(task, nullptr)) && (task = AwaitNext()) != nullptr) {
  }
}

bool Standby::RunAndCount(Task task) {
  const bool follows = running_++ == 0 && steady_clock::now() - last_end_.load() < patience_;
  in_a_row_ = follows ? std::min(in_a_row_ + 1, kTasksInARow) : 0;
  task();
  last_end_ = steady_clock::now();
  return --running_ == 0 && in_a_row_ == kTasksInARow;
}

Standby::Task Standby::AwaitNext() {
  if (State nobody = kNobody; !state_.compare_exchange_strong(nobody, kWaiting)) return nullptr;
  const steady_clock::time_point end = steady_clock::now() + patience_;
  for (int spins = 1; state_ != kHandedOver; ++spins) {
    if (State waiting = kWaiting;
        steady_clock::now() >= end && state_.compare_exchange_strong(waiting, kNobody)) {
      return nullptr;
    }
    // The thread that brings the next task may be waiting for this very core.
    spins % kSpinsBetweenYields == 0 ? std::this_thread::yield() : Pause();
  }
  Task task = std::exchange(next_, nullptr);
  state_ = kNobody;
  return task;
}

}  // namespace spectrad
