// Times Fft of an ordinary complex64[ROWS, 1024] through the client, one call at a time.
//
//   bench_caller ADDRESS ROWS SECONDS shared|grpc
//
// Prints {"median_micros": ..., "calls": ...}. It fails if a result is wrong, or if the calls do
// not use the transport that was named.

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstdint>
#include <iostream>
#include <numbers>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "client/cpp/client.h"

namespace spectrad {
namespace {

using Clock = std::chrono::steady_clock;
using Sample = std::complex<float>;
using Seconds = std::chrono::duration<double>;

constexpr int kLength = 1024;
constexpr int kFewestCalls = 3;

// Row i is a tone in bin i, modulo the length.
std::vector<Sample> Tones(std::int64_t rows) {
  std::vector<Sample> samples(rows * kLength);
  for (std::int64_t i = 0; i < samples.size(); ++i) {
    const std::int64_t turn = i / kLength * (i % kLength) % kLength;
    samples[i] = std::polar(1.0, 2 * std::numbers::pi * turn / kLength);
  }
  return samples;
}

absl::Status CheckTones(const Client::Result& result, std::int64_t rows) {
  ABSL_ASSIGN_OR_RETURN(const auto bins, result.output.As<Sample>());
  bool right = bins.size() == rows * kLength;
  for (std::int64_t i = 0; right && i < bins.size(); ++i) {
    const float expected = i % kLength == i / kLength % kLength ? kLength : 0;
    right = std::norm(bins[i] - expected) < 1e-4;
  }
  return right ? absl::OkStatus() : absl::DataLossError("a result is wrong");
}

// The time of each call. Only the last result is checked, since that would empty the caches.
absl::StatusOr<std::vector<Seconds>> TimeCalls(const Client& client, const TensorView& input,
                                               Seconds duration) {
  std::vector<Seconds> times;
  const Clock::time_point first = Clock::now();
  while (true) {
    const Clock::time_point start = Clock::now();
    ABSL_ASSIGN_OR_RETURN(const Client::Result result, client.Fft(input));
    const Clock::time_point end = Clock::now();
    times.emplace_back(end - start);
    if (times.size() < kFewestCalls || end - first < duration) continue;
    ABSL_RETURN_IF_ERROR(CheckTones(result, input.shape[0]));
    return times;
  }
}

absl::Status Measure(const char* address, std::int64_t rows, Seconds duration, bool shared) {
  ABSL_ASSIGN_OR_RETURN(const Client client, Client::Create(address, {.shared_memory = shared}));
  ABSL_ASSIGN_OR_RETURN(const v1::DescribeResponse server, client.Describe());
  if (server.shared_memory() != shared)
    return absl::UnavailableError("the server shares no memory");
  const std::vector<Sample> samples = Tones(rows);
  const TensorView input = TensorView::Of(samples, {rows, kLength});
  ABSL_RETURN_IF_ERROR(TimeCalls(client, input, duration / 5).status());
  ABSL_ASSIGN_OR_RETURN(std::vector<Seconds> times, TimeCalls(client, input, duration));
  std::ranges::sort(times);
  std::cout << R"({"median_micros": )" << times[times.size() / 2].count() * 1e6 << R"(, "calls": )"
            << times.size() << "}\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  std::int64_t rows = 0;
  double seconds = 0;
  const std::string_view transport = argc == 5 ? argv[4] : "";
  if ((transport != "shared" && transport != "grpc") || !absl::SimpleAtoi(argv[2], &rows) ||
      rows < 1 || !absl::SimpleAtod(argv[3], &seconds) || !(seconds >= 0)) {
    std::cerr << "usage: bench_caller ADDRESS ROWS SECONDS shared|grpc\n";
    return 2;
  }
  const absl::Status status =
      spectrad::Measure(argv[1], rows, spectrad::Seconds(seconds), transport == "shared");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
