// Loads spectrad or the echo server with calls, and prints what it measured as one JSON object.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <future>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "spectrad/v1/spectral.grpc.pb.h"
#include "tests/bench/load_connection.h"
#include "tests/bench/probe.h"

ABSL_FLAG(std::string, server, "", "HOST:PORT of the server");
ABSL_FLAG(bool, describe, false, "only print the server's devices, one a line");
ABSL_FLAG(bool, echo, false, "expect each request back instead of its spectrum");
ABSL_FLAG(int, connections, 8, "TCP connections, each with a thread");
ABSL_FLAG(int, in_flight, 32, "calls in flight on each connection");
ABSL_FLAG(std::int64_t, rows, 1, "rows in a request");
ABSL_FLAG(std::int64_t, length, 1024, "complex64 elements in a row");
ABSL_FLAG(std::vector<std::string>, recordings, {},
          "instead of Fft calls, send these Compute calls: for each STEM, the file STEM.request, "
          "which must get STEM.response");
ABSL_FLAG(double, warm_up_seconds, 0.25, "time under load before measuring");
ABSL_FLAG(double, seconds, 1, "time to measure for");

namespace spectrad {
namespace {

using Clock = LoadConnection::Clock;
using Measurement = LoadConnection::Measurement;

Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// Runs all connections at once, and adds up what they measure.
absl::StatusOr<Measurement> Measure(std::deque<LoadConnection>& connections, double warm_up_seconds,
                                    double seconds) {
  const Clock::time_point start = Clock::now() + Seconds(warm_up_seconds);
  std::vector<std::future<absl::StatusOr<Measurement>>> runs;
  runs.reserve(connections.size());
  for (LoadConnection& connection : connections) {
    runs.push_back(std::async(std::launch::async, &LoadConnection::Run, &connection, start,
                              start + Seconds(seconds)));
  }
  Measurement total;
  for (auto& run : runs) {
    const absl::StatusOr<Measurement> part = run.get();
    if (!part.ok()) return part.status();
    total.calls_per_second += part->calls_per_second;
    total.latencies.insert(total.latencies.end(), part->latencies.begin(), part->latencies.end());
    total.batch_requests.insert(total.batch_requests.end(), part->batch_requests.begin(),
                                part->batch_requests.end());
  }
  return total;
}

double PercentileMicros(std::vector<Clock::duration>& latencies, double percent) {
  const auto rank = static_cast<std::int64_t>(std::ceil(percent / 100 * latencies.size())) - 1;
  std::ranges::nth_element(latencies, latencies.begin() + rank);
  return std::chrono::duration<double, std::micro>(latencies[rank]).count();
}

// Requests per batch. A batch of n is reported by n responses, so each counts as 1/n of a batch;
// their plain mean would overstate the size.
double MeanBatchSize(const std::vector<int>& batch_requests) {
  double batches = 0;
  for (const int size : batch_requests) batches += 1.0 / std::max(size, 1);
  return batch_requests.size() / batches;
}

absl::StatusOr<std::unique_ptr<Probe>> NewProbe(const ToneProbe::Options& options, int number) {
  const std::vector<std::string> recordings = absl::GetFlag(FLAGS_recordings);
  if (recordings.empty()) return std::make_unique<ToneProbe>(options, number);
  return RecordedProbe::Read(recordings[number % recordings.size()]);
}

absl::Status GenerateLoad(const std::string& address) {
  const ToneProbe::Options options = {.rows = absl::GetFlag(FLAGS_rows),
                                      .length = absl::GetFlag(FLAGS_length),
                                      .echo = absl::GetFlag(FLAGS_echo)};
  const int connection_count = absl::GetFlag(FLAGS_connections);
  const int in_flight = absl::GetFlag(FLAGS_in_flight);
  if (connection_count < 1 || in_flight < 1 || options.rows < 1 || options.length < 1) {
    return absl::InvalidArgumentError(
        "--connections, --in_flight, --rows and --length must be at least 1");
  }
  std::deque<LoadConnection> connections;
  for (int c = 0; c < connection_count; ++c) {
    std::vector<std::unique_ptr<Probe>> probes(in_flight);
    for (int i = 0; i < in_flight; ++i) {
      ABSL_ASSIGN_OR_RETURN(probes[i], NewProbe(options, c * in_flight + i));
    }
    connections.emplace_back(address, std::move(probes));
  }

  // One round off the clock, however long connecting and planning take.
  absl::StatusOr<Measurement> total = Measure(connections, 0, 0);
  if (!total.ok()) return total.status();
  total = Measure(connections, absl::GetFlag(FLAGS_warm_up_seconds), absl::GetFlag(FLAGS_seconds));
  if (!total.ok()) return total.status();
  absl::PrintF(R"({"calls_per_second": %f, "p50_micros": %f, "p99_micros": %f, "mean_batch": %f})"
               "\n",
               total->calls_per_second, PercentileMicros(total->latencies, 50),
               PercentileMicros(total->latencies, 99), MeanBatchSize(total->batch_requests));
  return absl::OkStatus();
}

absl::Status PrintDevices(const std::string& address) {
  grpc::ClientContext context;
  v1::DescribeResponse response;
  const grpc::Status status =
      v1::SpectralService::NewStub(OpenOwnChannel(address))->Describe(&context, {}, &response);
  for (const auto& device : response.devices()) {
    absl::PrintF("%s (%s)\n", device.id(), device.model());
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

absl::Status Run() {
  const std::string address = absl::GetFlag(FLAGS_server);
  if (address.empty()) return absl::InvalidArgumentError("--server is required");
  return absl::GetFlag(FLAGS_describe) ? PrintDevices(address) : GenerateLoad(address);
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = spectrad::Run();
  if (!status.ok()) std::cerr << "load generator: " << status << '\n';
  return status.ok() ? 0 : 1;
}
