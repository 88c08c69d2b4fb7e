#include "server/stop.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "server/log.h"

namespace spectrad {
namespace {

using std::chrono::milliseconds;

// Ends the process after `time`, or at the next signal. A cuFFT plan that is being built cannot be
// interrupted, and need not be waited for.
void ExitAfter(milliseconds time, const StopSignals& stop, int code) {
  std::thread([end = Clock::now() + time, stop, code] {
    while (Clock::now() < end && !stop.Wait(milliseconds(100))) {
    }
    std::quick_exit(code);
  }).detach();
}

}  // namespace

void Stop(Server& server, LocalServer& local, milliseconds drain_timeout, const StopSignals& stop,
          const std::atomic<bool>& lost) {
  server.Drain();
  const Clock::time_point end = Clock::now() + drain_timeout;
  const auto has_open_calls = [&] { return server.HasOpenCalls() || local.HasOpenCalls(); };
  while ((has_open_calls() || server.ExpectsPieces()) && Clock::now() < end &&
         !stop.Wait(milliseconds(10))) {
    server.Sweep();
  }
  milliseconds linger(500);
  if (has_open_calls()) {
    Log("cancelling the calls that are still open");
  } else {
    // A call ends once the kernel has its response, which is lost if the socket closes too soon.
    // A client that has vanished never acknowledges, so it does not get the whole timeout.
    linger = std::clamp(std::chrono::floor<milliseconds>(end - Clock::now()), linger,
                        milliseconds(5000));
  }
  ExitAfter(linger + milliseconds(1500), stop, lost);
  local.Close();
  server.Close(linger);
}

}  // namespace spectrad
