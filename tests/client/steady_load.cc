// Keeps calling the address in its argument, for e2e/deploy/test_balancing.py. It answers each line
// of its input with the fewest results that one of its callers has had, and ends with the input.
// A call that fails or has a wrong result ends it with status 1.

#include <algorithm>
#include <array>
#include <atomic>
#include <complex>
#include <cstdlib>
#include <iostream>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "client/cpp/client.h"

namespace spectrad {
namespace {

using Sample = std::complex<float>;

constexpr int kLength = 1024;
constexpr int kRowsInOneMib = 128;
constexpr absl::Duration kPause = absl::Milliseconds(10);

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::_Exit(1);
}

// Row i is an impulse of height `serial` + i, so that is the value of each of its bins.
std::vector<Sample> Impulses(int rows, int serial) {
  std::vector<Sample> samples(rows * kLength);
  for (int row = 0; row < rows; ++row) samples[row * kLength] = serial + row;
  return samples;
}

absl::Status Check(const absl::StatusOr<Client::Result>& result, int rows, int serial) {
  if (!result.ok()) return result.status();
  const auto bins = result->output.As<Sample>();
  bool right = bins.ok() && bins->size() == rows * kLength;
  for (int i = 0; right && i < bins->size(); ++i) {
    const int height = serial + i / kLength;
    right = std::norm((*bins)[i] - Sample(height)) < 0.01;
  }
  return right ? absl::OkStatus() : absl::DataLossError("a result is wrong");
}

void Call(const std::stop_token& stop, const Client& client, int rows, std::atomic<int>* results) {
  for (; !stop.stop_requested(); absl::SleepFor(kPause)) {
    const int serial = *results;
    Require(
        Check(client.Fft(TensorView::Of(Impulses(rows, serial), {rows, kLength})), rows, serial));
    ++*results;
  }
}

void Stream(const std::stop_token& stop, const Client& client, std::atomic<int>* results) {
  constexpr int kRows = 8;
  constexpr int kAhead = 4;
  std::vector<v1::Step> steps(1);
  steps[0].mutable_fft();
  Client::Stream stream = client.OpenStream(
      steps, [results](const auto& result) { Require(Check(result, kRows, (*results)++)); });
  int written = 0;
  for (; !stop.stop_requested(); absl::SleepFor(kPause)) {
    if (written - *results >= kAhead) continue;
    Require(stream.Write(TensorView::Of(Impulses(kRows, written++), {kRows, kLength})));
  }
  Require(stream.Finish());
  if (*results != written) Require(absl::DataLossError("the stream lost a result"));
}

void Run(const char* address) {
  const absl::StatusOr<Client> client = Client::Create(address, {.timeout = absl::Minutes(1)});
  Require(client.status());
  std::array<std::atomic<int>, 3> results = {};
  const std::jthread small(Call, *client, 1, results.data());
  const std::jthread large(Call, *client, kRowsInOneMib, &results[1]);
  const std::jthread stream(Stream, *client, &results[2]);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << *std::ranges::min_element(results) << "\n" << std::flush;
  }
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  spectrad::Run(argv[1]);
}
