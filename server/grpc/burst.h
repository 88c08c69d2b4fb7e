#ifndef SPECTRAD_SERVER_GRPC_BURST_H_
#define SPECTRAD_SERVER_GRPC_BURST_H_

#include <deque>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "server/batching/batcher.h"

namespace spectrad {

// All the work that follows from one event, such as one read of a socket, done on one thread.
//
// Left to itself, gRPC wakes another thread for each step of each call, and makes a system call for
// each response. That costs more than a small FFT does. A burst collects those steps instead, and
// Run() goes through them in this order:
//
//   1. gRPC's callbacks, which decode and admit every request that the read brought.
//   2. Those requests' jobs, in one call of Batcher::RunHere(), so that they share a batch.
//   3. The sockets' writes, which by then hold all the responses.
//
// gRPC passes nothing from one of its callbacks to the next, so the static functions find the
// calling thread's burst through a thread-local. Outside a burst they hand the work to other
// threads. Either way it never runs within the call, so the caller may hold a lock.
class Burst {
 public:
  using Task = absl::AnyInvocable<void()>;

  // Calls `event`, and then does all that follows from it. Within a burst, only calls `event`.
  static void Run(absl::FunctionRef<void()> event);

  static void AddCallback(Task callback);
  // A job that is not brief goes to the batcher's own threads at once.
  static void AddJob(Batcher& batcher, Job job);
  static void AddWrite(Task write);

  static bool IsOpen();
  // Whether this thread's burst has nothing else to do.
  static bool IsIdle();

 private:
  // Does the next thing. False if there is none.
  bool Advance();

  std::deque<Task> callbacks_;
  std::vector<Job> jobs_;
  Batcher* batcher_ = nullptr;
  std::deque<Task> writes_;
  // How often it has called RunHere().
  int rounds_ = 0;
  bool open_ = false;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_GRPC_BURST_H_
