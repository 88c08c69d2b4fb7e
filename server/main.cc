#include <csignal>
#include <cstdint>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/log/initialize.h"
#include "absl/status/status_macros.h"
#include "server/devices.h"
#include "server/flags.h"
#include "server/rpc/server.h"

namespace spectrad {
namespace {

// cuFFT loads the kernels of a length with its first plan, which is the slow one.
std::vector<PlanKey> CommonPlans() {
  std::vector<PlanKey> keys;
  for (const std::int64_t length : {1024, 512, 2048, 4096, 256, 8192}) {
    keys.push_back({.lengths = {1, 1, length}});
  }
  return keys;
}

absl::Status Serve(const Flags& flags) {
  // Blocked before any thread starts, so that only sigwait() receives them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  ABSL_ASSIGN_OR_RETURN(const OpenDevice device, Open(flags.device));
  device.batcher->Warm(CommonPlans());
  Admission admission(*device.backend, flags.limits);
  const Engine engine = {device.backend->device(), admission, *device.batcher};
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                        Server::Start(flags.listen, engine, SPECTRAD_VERSION));
  std::cout << "spectrad listening on " << server->address() << " (" << engine.device.id << ")\n"
            << std::flush;
  int received = 0;
  sigwait(&stop_signals, &received);
  return absl::OkStatus();
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  absl::InitializeLog();
  const absl::Status status = spectrad::Serve(spectrad::ParseFlags(argc, argv));
  if (status.ok()) return 0;
  std::cerr << "spectrad: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
