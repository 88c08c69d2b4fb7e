#include "kernels/threads/burst.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

namespace spectrad {
namespace {

using Tasks = std::deque<absl::AnyInvocable<void()>>;

thread_local int depth = 0;
thread_local int rounds = 0;
thread_local std::array<Tasks, Burst::kSending + 1> stages;

Tasks* FirstWithTasks() {
  const auto stage = std::ranges::find_if_not(stages, &Tasks::empty);
  return stage == stages.end() ? nullptr : &*stage;
}

}  // namespace

Burst::Burst() { ++depth; }

Burst::~Burst() {
  while (Tasks* tasks = depth == 1 ? FirstWithTasks() : nullptr) {
    absl::AnyInvocable<void()> task = std::move(tasks->front());
    tasks->pop_front();
    rounds += tasks == &stages[kWork];
    task();
  }
  if (--depth == 0) rounds = 0;
}

bool Burst::IsOpen() { return depth > 0; }

bool Burst::IsEmpty() { return FirstWithTasks() == nullptr; }

int Burst::Rounds() { return rounds; }

void Burst::Defer(Stage stage, absl::AnyInvocable<void()> task) {
  const Burst burst;
  stages[stage].push_back(std::move(task));
}

}  // namespace spectrad
