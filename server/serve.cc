#include "server/serve.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/devices.h"
#include "server/flags.h"
#include "server/grpc/burst.h"
#include "server/grpc/server.h"
#include "server/heap.h"
#include "server/local/local_server.h"
#include "server/log.h"
#include "server/machine.h"
#include "server/metrics/exporter.h"
#include "server/readings.h"
#include "server/stop.h"

namespace spectrad {
namespace {

using std::chrono::milliseconds;

// The descriptors that connections must leave: for the ports, gRPC's poller, the 25 scrapes that
// the exporter may hold, the token and TLS files, and what a GPU's libraries open later.
constexpr int kOtherDescriptors = 64;

// So that the first requests for these lengths wait for no plan.
std::vector<PlanKey> CommonPlans() {
  std::vector<PlanKey> keys;
  for (const std::int64_t length : {1024, 512, 2048, 4096, 256, 8192}) {
    keys.push_back({.lengths = {1, 1, length}});
  }
  return keys;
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

absl::StatusOr<int> Run(const Flags& flags, const BackendWrapper& wrap) {
  const StopSignals stop;
  const HelperProcesses helpers(flags.device);
  std::unique_ptr<Tokens> tokens;
  if (!flags.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(tokens, Tokens::Load(flags.token_file));
  }
  std::atomic<bool> lost = false;
  const Batcher::Options batching = {
      .plans = {.max_bytes = std::max(flags.limits.plan_bytes(), std::int64_t{32} << 20)},
      .on_device_lost =
          [&lost](const absl::Status& why) {
            Log(absl::StrCat("the device has failed, so the server stops: ", why.message()));
            lost = true;
            kill(getpid(), SIGTERM);
          },
      .around_answers = Burst::Run};
  ABSL_ASSIGN_OR_RETURN(const OpenDevices open, Open(flags.device, batching, wrap, &helpers));
  Batcher& batcher = *open.batcher;
  for (const auto& backend : open.backends) backend->ReserveResults(flags.limits.pinned_bytes());
  batcher.Warm(CommonPlans());
  // Any row may go to any device, so it must fit the smallest.
  const auto memory = [](const auto& backend) { return backend->device().memory_bytes; };
  const auto admission = std::make_shared<Admission>(
      **std::ranges::min_element(open.backends, {}, memory), flags.limits, tokens.get());
  Metrics metrics;
  const bool exported = !flags.metrics_listen.empty();
  Core core{*admission, batcher, exported ? &metrics : nullptr};
  const int descriptors = RaiseDescriptorLimit() - kOtherDescriptors;
  const int spare = std::max(0, descriptors - ConnectionLimit::kFewestDescriptors);
  const int local_descriptors = flags.local_socket == "off" ? 0 : spare / 4;
  // Whoever finds the port open also finds the local socket.
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<LocalServer> local,
                        LocalServer::Start({flags.local_socket, local_descriptors}, core));
  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Server> server,
      Server::Start({flags.listen, descriptors - local_descriptors, flags.tls}, admission, core));
  std::unique_ptr<Exporter> exporter;
  if (exported) {
    ABSL_ASSIGN_OR_RETURN(exporter, Exporter::Start(flags.metrics_listen, metrics, [&] {
                            return Readings(core, *server, *local);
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

  const std::int64_t idle_bytes = ResidentBytes();
  const auto serve_until = [&](Clock::time_point end) {
    for (Clock::time_point now; (now = Clock::now()) < end;) {
      if (stop.Wait(std::min<Clock::duration>(milliseconds(250), end - now))) return;
      KeepHeapNearBudget(ResidentBytes() - idle_bytes, flags.limits.memory_budget_bytes);
      server->Sweep();
      local->Sweep();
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
  Stop(*server, *local, flags.drain_timeout, stop, lost);
  return lost;
}

}  // namespace

int Serve(int argc, char** argv, const BackendWrapper& wrap) {
  if (const std::optional<int> code = HelperProcesses::RunIfOne(argc, argv)) return *code;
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
