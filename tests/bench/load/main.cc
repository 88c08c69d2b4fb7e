// Loads spectrad or one of its peers with calls, and prints what it measured as one JSON object.

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <future>
#include <iostream>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "tests/bench/load/connection.h"

ABSL_FLAG(std::vector<std::string>, servers, {}, "HOST:PORT; connections take these in turn");
ABSL_FLAG(std::vector<std::string>, recordings, {},
          "the calls to make in turn: for each RPC:STEM, the file STEM.request, which must get "
          "STEM.response");
ABSL_FLAG(std::int64_t, first_length, 0,
          "instead of recordings, Fft calls of this length, then each of one element more");
ABSL_FLAG(bool, echo, false, "expect each request back");
ABSL_FLAG(int, connections, 8, "TCP connections, each with a thread");
ABSL_FLAG(int, in_flight, 32, "calls in flight on each connection; with --rate, the most");
ABSL_FLAG(double, rate, 0, "calls a second over all connections; 0 sends as responses arrive");
ABSL_FLAG(double, warm_up_seconds, 0.25, "time under load before measuring");
ABSL_FLAG(double, seconds, 1, "time to measure for");
ABSL_FLAG(bool, background, false,
          "print 'ready' once connected, and measure until the standard input ends");

namespace spectrad {
namespace {

using Recordings = std::vector<std::shared_ptr<const Probe>>;
using Runs = std::vector<std::future<absl::StatusOr<Measurement>>>;

absl::Status CheckFlags() {
  if (absl::GetFlag(FLAGS_servers).empty()) {
    return absl::InvalidArgumentError("--servers is required");
  }
  if (absl::GetFlag(FLAGS_recordings).empty() == (absl::GetFlag(FLAGS_first_length) < 1)) {
    return absl::InvalidArgumentError("give either --recordings or a positive --first_length");
  }
  if (absl::GetFlag(FLAGS_connections) < 1 || absl::GetFlag(FLAGS_in_flight) < 1) {
    return absl::InvalidArgumentError("--connections and --in_flight must be at least 1");
  }
  for (const auto* flag : {&FLAGS_rate, &FLAGS_warm_up_seconds, &FLAGS_seconds}) {
    if (const double value = absl::GetFlag(*flag); !std::isfinite(value) || value < 0) {
      return absl::InvalidArgumentError(
          "--rate, --warm_up_seconds and --seconds must be finite and at least 0");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Recordings> ReadRecordings() {
  Recordings probes;
  for (const std::string& name : absl::GetFlag(FLAGS_recordings)) {
    ABSL_ASSIGN_OR_RETURN(probes.emplace_back(),
                          ReadRecordedProbe(name, absl::GetFlag(FLAGS_echo)));
    if (probes.back()->streams() && absl::GetFlag(FLAGS_rate) > 0) {
      return absl::InvalidArgumentError("--rate takes only unary calls");
    }
    if (probes.back()->streams() != probes.front()->streams()) {
      return absl::InvalidArgumentError("--recordings must not mix streams with unary calls");
    }
  }
  return probes;
}

// Connections start at different recordings, and never share a length.
Connection::Probes ProbesFor(const Recordings& recordings, int connection, int connections) {
  if (recordings.empty()) {
    return [next = absl::GetFlag(FLAGS_first_length) + connection, connections]() mutable {
      return NewToneProbe(std::exchange(next, next + connections), absl::GetFlag(FLAGS_echo));
    };
  }
  return [&recordings, next = connection * recordings.size() / connections]() mutable {
    return recordings[next++ % recordings.size()];
  };
}

Runs Start(std::deque<Connection>& connections, const Window& window, bool streams, double rate) {
  const int in_flight = absl::GetFlag(FLAGS_in_flight);
  Runs runs;
  runs.reserve(connections.size());
  for (int c = 0; c < connections.size(); ++c) {
    runs.push_back(std::async(std::launch::async, [=, &connections, &window] {
      Connection& connection = connections[c];
      if (streams) return connection.RunStream(window, in_flight);
      if (rate == 0) return connection.RunClosedLoop(window, in_flight);
      return connection.RunOpenLoop(window, in_flight, rate / connections.size(), c);
    }));
  }
  return runs;
}

absl::StatusOr<Measurement> Sum(Runs runs) {
  Measurement total;
  for (auto& run : runs) {
    ABSL_ASSIGN_OR_RETURN(const Measurement part, run.get());
    total.Add(part);
  }
  return total;
}

double PercentileMicros(std::vector<Clock::duration>& latencies, double percent) {
  const auto rank = static_cast<std::int64_t>(std::ceil(percent / 100 * latencies.size())) - 1;
  std::ranges::nth_element(latencies, latencies.begin() + rank);
  return std::chrono::duration<double, std::micro>(latencies[rank]).count();
}

absl::Status GenerateLoad() {
  ABSL_RETURN_IF_ERROR(CheckFlags());
  ABSL_ASSIGN_OR_RETURN(const Recordings recordings, ReadRecordings());
  const bool streams = !recordings.empty() && recordings.front()->streams();
  const std::vector<std::string> servers = absl::GetFlag(FLAGS_servers);
  const int count = absl::GetFlag(FLAGS_connections);
  std::deque<Connection> connections;
  for (int c = 0; c < count; ++c) {
    connections.emplace_back(servers[c % servers.size()], ProbesFor(recordings, c, count));
  }

  // Every recording once on every connection, however long connecting and planning take.
  const Window round = {Clock::now(), Clock::now(), std::ssize(recordings)};
  ABSL_ASSIGN_OR_RETURN(const Measurement first, Sum(Start(connections, round, streams, 0)));

  const bool background = absl::GetFlag(FLAGS_background);
  const Clock::time_point start = Clock::now() + Seconds(absl::GetFlag(FLAGS_warm_up_seconds));
  Window window = {
      start, background ? Clock::time_point::max() : start + Seconds(absl::GetFlag(FLAGS_seconds))};
  Runs runs = Start(connections, window, streams, absl::GetFlag(FLAGS_rate));
  if (background) {
    std::cout << "ready\n" << std::flush;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    window.end = std::max(start, Clock::now());
  }
  ABSL_ASSIGN_OR_RETURN(Measurement total, Sum(std::move(runs)));
  absl::PrintF(R"({"calls": %d, "calls_per_second": %f, "p50_micros": %f, "p99_micros": %f, )"
               R"("mean_batch": %f})"
               "\n",
               first.calls + total.calls, total.calls_per_second,
               PercentileMicros(total.latencies, 50), PercentileMicros(total.latencies, 99),
               total.latencies.size() / total.batches);
  return absl::OkStatus();
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  // Keep the memory of large responses: fresh pages would make the client the limit.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  const absl::Status status = spectrad::GenerateLoad();
  if (!status.ok()) std::cerr << "load generator: " << status << '\n';
  return status.ok() ? 0 : 1;
}
