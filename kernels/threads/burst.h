#ifndef SPECTRAD_KERNELS_THREADS_BURST_H_
#define SPECTRAD_KERNELS_THREADS_BURST_H_

#include "absl/functional/any_invocable.h"

namespace spectrad {

// The tasks that one thread runs back to back, where otherwise each would wake another thread.
//
// While a Burst is open on a thread, code there can defer tasks. The outermost Burst runs them when
// it is destroyed, so a task runs with no lock held and after the code that deferred it. A task of
// an earlier stage always goes first: all the requests from one read of a socket are queued before
// any is run, and all are answered before any answer is sent.
class Burst {
 public:
  enum Stage { kCallbacks, kWork, kSending };

  Burst();
  ~Burst();
  Burst(const Burst&) = delete;
  Burst& operator=(const Burst&) = delete;

  static bool IsOpen();
  // Whether no task waits on this thread.
  static bool IsEmpty();

  // How many tasks of the work stage the open Burst has begun. One that keeps finding more work
  // would never give its thread back.
  static int Rounds();

  // With no Burst open, runs the task at once, in a Burst of its own.
  static void Defer(Stage stage, absl::AnyInvocable<void()> task);
};

}  // namespace spectrad

#endif  // SPECTRAD_KERNELS_THREADS_BURST_H_
