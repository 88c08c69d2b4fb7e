#include "client/cli/interrupt.h"

#include <atomic>
#include <chrono>
#include <csignal>

#include "client/cli/formats/draft.h"
#include "client/cli/formats/input.h"

namespace spectrad::cli {
namespace {

std::atomic<bool> following_pipe = false;
std::atomic<bool> pipe_interrupted = false;
std::atomic<std::chrono::steady_clock::time_point> last_signal;

void OnSignal(int number) {
  if (number != SIGQUIT && following_pipe) {
    // One signal may come twice: timeout(1) sends it to the process and to its group.
    const auto now = std::chrono::steady_clock::now();
    if (now - last_signal.exchange(now) < std::chrono::milliseconds(100)) return;
    if (Input::StopPipe()) {
      pipe_interrupted = true;
      return;
    }
    if (number == SIGHUP && pipe_interrupted) return;  // Both the shell and the terminal send it.
  }
  Draft::RemoveAll();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void HandleSignals() {
  // Past a limit on file size, let the write fail, so that the unfinished file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = OnSignal;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

void LetInterruptEndPipe() { following_pipe = true; }

bool PipeWasInterrupted() { return pipe_interrupted; }

}  // namespace spectrad::cli
