#ifndef SPECTRAD_SERVER_STOP_H_
#define SPECTRAD_SERVER_STOP_H_

#include <atomic>
#include <chrono>
#include <csignal>

#include "server/grpc/server.h"
#include "server/local/local_server.h"

namespace spectrad {

// Blocks SIGTERM and SIGINT in every thread that starts after it is made, so that one can wait.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Whether a signal comes within `time`, which must be under a second.
  bool Wait(std::chrono::nanoseconds time) const {
    const timespec timeout = {0, time.count()};
    return sigtimedwait(&signals_, nullptr, &timeout) > 0;
  }

 private:
  sigset_t signals_ = {};
};

// Lets accepted work finish, and closes both servers. A second signal ends the wait. If closing
// takes too long, the process exits, with 1 if its device is `lost`.
void Stop(Server& server, LocalServer& local, std::chrono::milliseconds drain_timeout,
          const StopSignals& stop, const std::atomic<bool>& lost);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_STOP_H_
