#ifndef SPECTRAD_SERVER_GRPC_STANDBY_H_
#define SPECTRAD_SERVER_GRPC_STANDBY_H_

#include <atomic>
#include <chrono>

#include "absl/functional/any_invocable.h"

namespace spectrad {

// Keeps tasks that come one at a time on one thread, whose caches are warm.
//
// gRPC gives each read of a socket to another of its threads. Once several in a row have come close
// together without overlapping, the last one's thread spins for a moment and takes the next. So a
// server that is idle, or has more than one thing to do, never spins. Thread-safe.
class Standby {
 public:
  using Task = absl::AnyInvocable<void()>;

  static constexpr int kTasksInARow = 8;

  // `patience` is the longest gap between tasks that is waited out.
  explicit Standby(std::chrono::nanoseconds patience) : patience_(patience) {}

  // Runs the task here or on the thread that stands by, and may go on to run later ones.
  void Run(Task task);

 private:
  enum State { kNobody, kWaiting, kHandingOver, kHandedOver };

  // Whether this thread should stand by afterwards.
  bool RunAndCount(Task task);
  // Null if none came in time.
  Task AwaitNext();

  const std::chrono::nanoseconds patience_;
  std::atomic<State> state_ = kNobody;
  // Belongs to whoever has set kHandingOver, and then to the thread that stands by.
  Task next_;
  std::atomic<int> running_ = 0;
  std::atomic<int> in_a_row_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> last_end_ = {};
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_STANDBY_H_
