#include "server/serve.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/devices.h"
#include "server/flags.h"
#include "server/log.h"
#include "server/machine.h"
#include "server/metrics/exporter.h"
#include "server/rpc/server.h"
#include "server/transport/transport.h"

namespace spectrad {
namespace {

using std::chrono::milliseconds;

// The descriptors that connections must leave: for the ports, gRPC's poller, the 25 scrapes that
// the exporter may hold, the token and TLS files, and what a GPU's libraries open later.
constexpr int kOtherDescriptors = 64;

// SIGTERM and SIGINT, blocked in every thread that starts after this.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Whether one comes within a time of under a second.
  bool Wait(std::chrono::nanoseconds time) const {
    const timespec timeout = {0, time.count()};
    return sigtimedwait(&signals_, nullptr, &timeout) > 0;
  }

 private:
  sigset_t signals_ = {};
};

// cuFFT loads the kernels of a length with its first plan, which is the slow one.
std::vector<PlanKey> CommonPlans() {
  std::vector<PlanKey> keys;
  for (const std::int64_t length : {1024, 512, 2048, 4096, 256, 8192}) {
    keys.push_back({.lengths = {1, 1, length}});
  }
  return keys;
}

std::vector<Metrics::Reading> Readings(const Server& server, Admission& admission,
                                       Batcher& batcher) {
  const PlanCache::Counts plans = batcher.plan_counts();
  const Ledger& ledger = admission.ledger();
  const ConnectionLimit::Counts connections = server.connection_counts();
  const std::int64_t used_bytes = ledger.budget() - ledger.available() + server.arriving_bytes() +
                                  plans.bytes + connections.bytes - connections.ledger_bytes;
  const auto reading = [](const char* name, const char* help, std::int64_t value) {
    return Metrics::Reading{name, help, static_cast<double>(value)};
  };
  return {
      reading("spectrad_plan_cache_hits_total", "Plans found in the cache.", plans.hits),
      reading("spectrad_plan_cache_misses_total", "Plans that had to be built.", plans.misses),
      reading("spectrad_plan_cache_evictions_total", "Plans dropped for room.", plans.evictions),
      reading("spectrad_plan_cache_bytes", "What cached plans hold of the budget.", plans.bytes),
      reading("spectrad_lanes", "Lanes of all devices.", batcher.lanes()),
      reading("spectrad_busy_lanes", "Lanes that are running a batch.", batcher.busy_lanes()),
      reading("spectrad_connections", "Open gRPC connections.", server.connections()),
      reading("spectrad_connection_bytes", "An estimate of what connections hold.",
              connections.bytes),
      reading("spectrad_connections_closed_total", "Idle connections closed for room.",
              connections.closed),
      reading("spectrad_streams", "Open ComputeStream and reflection calls.", server.streams()),
      reading("spectrad_memory_budget_bytes", "The value of --memory_budget_bytes.",
              admission.limits().memory_budget_bytes),
      reading("spectrad_memory_used_bytes", "What calls, connections and cached plans hold.",
              used_bytes),
      reading("process_resident_memory_bytes", "Resident memory of the process.", ResidentBytes()),
  };
}

void WarnIfExposed(const Flags& flags) {
  if (IsLoopback(flags.listen)) return;
  const bool checked = !flags.token_file.empty() || !flags.tls.client_ca.empty();
  if (checked && !flags.tls.cert.empty()) return;
  Log(absl::StrCat(
      "warning: ", flags.listen, " is beyond loopback, and ",
      checked ? "" : "anyone who reaches it may use it (see --token_file and --tls_client_ca)",
      checked || !flags.tls.cert.empty() ? "" : ", and ",
      flags.tls.cert.empty() ? "its traffic is not encrypted (see --tls_cert)" : ""));
}

// Keeps resident memory near the budget. Each of malloc's arenas holds on to its own peak, and
// under a flood those add up to several budgets. Below the budget they may, since fresh pages are
// slow.
class Trimmer {
 public:
  explicit Trimmer(std::int64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  void Trim() const {
    const std::int64_t grown = ResidentBytes() - idle_bytes_;
    if (grown < budget_bytes_ / 2) mallopt(M_TRIM_THRESHOLD, kKeptHeapBytes);
    if (grown <= budget_bytes_) return;
    // malloc_trim() leaves the top of every arena but the first. Only free() gives that back.
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    malloc_trim(0);
  }

 private:
  const std::int64_t budget_bytes_;
  const std::int64_t idle_bytes_ = ResidentBytes();
};

// Or at the next signal. A cuFFT plan that is being built cannot be interrupted, and need not be
// waited for.
void ExitAfter(milliseconds time, const StopSignals& stop, int code) {
  std::thread([end = Clock::now() + time, stop, code] {
    while (Clock::now() < end && !stop.Wait(milliseconds(100))) {
    }
    std::_Exit(code);
  }).detach();
}

// Lets accepted work finish, and closes the server. A second signal ends the wait.
void Stop(Server& server, milliseconds drain_timeout, const StopSignals& stop,
          const std::atomic<bool>& lost) {
  server.Drain();
  const Clock::time_point end = Clock::now() + drain_timeout;
  while (server.HasOpenCalls() && Clock::now() < end && !stop.Wait(milliseconds(10))) {
    server.Sweep();
  }
  milliseconds linger(500);
  if (server.HasOpenCalls()) {
    Log("cancelling the calls that are still open");
  } else {
    // A call ends once the kernel has its response, which is lost if the socket closes too soon.
    // A client that has vanished never acknowledges, so it does not get the whole timeout.
    linger = std::clamp(std::chrono::floor<milliseconds>(end - Clock::now()), linger,
                        milliseconds(5000));
  }
  ExitAfter(linger + milliseconds(1500), stop, lost);
  server.Close(linger);
}

absl::StatusOr<int> Run(const Flags& flags, const BackendWrapper& wrap) {
  const StopSignals stop;
  std::unique_ptr<Tokens> tokens;
  if (!flags.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(tokens, Tokens::Load(flags.token_file));
  }
  std::atomic<bool> lost = false;
  const Batcher::Options batching = {
      .plans = {.max_bytes = std::max(flags.limits.plan_bytes(), std::int64_t{32} << 20)},
      .on_device_lost = [&lost](const absl::Status& why) {
        Log(absl::StrCat("the device has failed, so the server stops: ", why.message()));
        lost = true;
        kill(getpid(), SIGTERM);
      }};
  ABSL_ASSIGN_OR_RETURN(const OpenDevices open, Open(flags.device, batching, wrap));
  Batcher& batcher = *open.batcher;
  for (const auto& backend : open.backends) backend->ReserveResults(flags.limits.pinned_bytes());
  batcher.Warm(CommonPlans());
  // Any row may go to any device, so it must fit the smallest.
  const auto memory = [](const auto& backend) { return backend->device().memory_bytes; };
  Admission admission(**std::ranges::min_element(open.backends, {}, memory), flags.limits);
  Metrics metrics;
  const bool exported = !flags.metrics_listen.empty();
  const int descriptors = RaiseDescriptorLimit() - kOtherDescriptors;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                        Server::Start({flags.listen, SPECTRAD_VERSION, descriptors, flags.tls,
                                       tokens.get(), exported ? &metrics : nullptr},
                                      admission, batcher));
  std::unique_ptr<Exporter> exporter;
  if (exported) {
    ABSL_ASSIGN_OR_RETURN(exporter, Exporter::Start(flags.metrics_listen, metrics, [&] {
                            return Readings(*server, admission, batcher);
                          }));
  }
  WarnIfExposed(flags);
  std::cout << absl::StrCat("spectrad listening on ", server->address(), " (",
                            absl::StrJoin(open.backends, ", ",
                                          [](std::string* ids, const auto& backend) {
                                            *ids += backend->device().id;
                                          }),
                            ")\n",
                            exported ? absl::StrCat("spectrad metrics on http://",
                                                    exporter->address(), "/metrics\n")
                                     : "")
            << std::flush;

  const Trimmer trimmer(flags.limits.memory_budget_bytes);
  const auto serve_until = [&](Clock::time_point end) {
    for (Clock::time_point now; (now = Clock::now()) < end;) {
      if (stop.Wait(std::min<Clock::duration>(milliseconds(250), end - now))) return;
      trimmer.Trim();
      server->Sweep();
      std::vector<absl::Status> reloads = server->ReloadTls();
      if (tokens != nullptr) reloads.push_back(tokens->Reload());
      for (const absl::Status& reloaded : reloads) {
        if (!reloaded.ok()) Log(absl::StrCat("warning: ", reloaded.message()));
      }
    }
  };
  serve_until(Clock::time_point::max());
  if (!lost && flags.drain_delay > milliseconds(0)) {
    server->FailHealth();
    serve_until(Clock::now() + flags.drain_delay);
  }
  Stop(*server, flags.drain_timeout, stop, lost);
  return lost;
}

}  // namespace

int Serve(int argc, char** argv, const BackendWrapper& wrap) {
  // Neither a terminal that closes, nor a supervisor that asks for a reload, nor a log that has
  // lost its reader may end requests. Changed files are taken up without a signal.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // gRPC's threads may still use OpenSSL while the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  CaptureLibraryLogs();
  const absl::StatusOr<int> code = Run(ParseFlags(argc, argv), wrap);
  if (code.ok()) return *code;
  Log(code.status().message());
  return absl::IsInvalidArgument(code.status()) ? 2 : 1;
}

}  // namespace spectrad
