#include "client/examples/demo/crowd.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <complex>
#include <cstddef>
#include <map>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cpp/client.h"

namespace spectrad::demo {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Answer {
  std::vector<Bin> bins;
  v1::Execution execution;
  Seconds latency = {};
};

template <typename Real>
absl::StatusOr<std::vector<Bin>> BinsOf(const Client::Result& result) {
  if (!result.indices) return absl::InternalError("the result has no indices");
  ABSL_ASSIGN_OR_RETURN(const auto indices, result.indices->As<std::int64_t>());
  ABSL_ASSIGN_OR_RETURN(const auto values, result.output.As<std::complex<Real>>());
  std::vector<Bin> bins(indices.size());
  for (std::size_t i = 0; i < bins.size(); ++i) bins[i] = {indices[i], std::abs(values[i])};
  return bins;
}

absl::StatusOr<Answer> Ask(const Client& client, const TensorView& segment, std::int64_t k) {
  std::vector<v1::Step> steps(2);
  steps[0].mutable_fft()->set_kind(IsComplex(segment.dtype) ? v1::FftOptions::KIND_FFT
                                                            : v1::FftOptions::KIND_RFFT);
  steps[1].mutable_top_k()->set_k(k);
  const Clock::time_point start = Clock::now();
  ABSL_ASSIGN_OR_RETURN(const Client::Result result, client.Compute(segment, steps));
  const Seconds latency = Clock::now() - start;
  ABSL_ASSIGN_OR_RETURN(std::vector<Bin> bins, IsDoublePrecision(segment.dtype)
                                                   ? BinsOf<double>(result)
                                                   : BinsOf<float>(result));
  return Answer{std::move(bins), result.execution, latency};
}

std::string DescribeBatches(const std::vector<Answer>& answers) {
  // Keyed by the largest power of two that is not above the batch's size.
  std::map<unsigned, int> requests;
  double batches = 0;
  for (const Answer& answer : answers) {
    const unsigned size = std::max(answer.execution.batch_requests(), 1);
    ++requests[std::bit_floor(size)];
    batches += 1.0 / size;
  }
  std::string text = "  batch size  requests\n";
  for (const auto& [size, count] : requests) {
    absl::StrAppendFormat(&text, "  %10s  %8d  %s\n",
                          size == 1 ? "1" : absl::StrCat(size, "-", 2 * size - 1), count,
                          std::string(1 + 39 * count / answers.size(), '#'));
  }
  absl::StrAppendFormat(&text, "\nMean batch size: %.1f\n", answers.size() / batches);
  return text;
}

std::string DescribeSpeed(const std::vector<Answer>& answers, Seconds elapsed) {
  std::vector<double> milliseconds;
  milliseconds.reserve(answers.size());
  for (const Answer& answer : answers) milliseconds.push_back(answer.latency.count() * 1e3);
  std::ranges::sort(milliseconds);
  return absl::StrFormat(
      "Requests: %d on %s in %.3f s, %.0f a second\n"
      "Latency: %.2f ms at the median, %.2f ms at the 99th percentile\n",
      answers.size(), answers.front().execution.device(), elapsed.count(),
      answers.size() / elapsed.count(), milliseconds[answers.size() / 2],
      milliseconds[answers.size() * 99 / 100]);
}

}  // namespace

absl::StatusOr<Findings> FindStrongestBins(const std::string& address,
                                           const std::vector<TensorView>& segments,
                                           std::int64_t k) {
  // Connecting and the first plan happen once, so they are kept out of the timing.
  std::vector<Client> clients;
  while (clients.size() < std::min<std::size_t>(kClients, segments.size())) {
    ABSL_ASSIGN_OR_RETURN(Client client, Client::Create(address, {.timeout = absl::Seconds(60)}));
    ABSL_RETURN_IF_ERROR(Ask(client, segments.front(), k).status());
    clients.push_back(std::move(client));
  }

  std::vector<Answer> answers(segments.size());
  std::vector<absl::Status> statuses(clients.size());
  const auto run_client = [&](std::size_t client) -> absl::Status {
    for (std::size_t i = client; i < segments.size(); i += clients.size()) {
      ABSL_ASSIGN_OR_RETURN(answers[i], Ask(clients[client], segments[i], k));
    }
    return absl::OkStatus();
  };
  const Clock::time_point start = Clock::now();
  std::vector<std::thread> threads(clients.size());
  for (std::size_t client = 0; client < clients.size(); ++client) {
    threads[client] = std::thread([&, client] { statuses[client] = run_client(client); });
  }
  for (std::thread& thread : threads) thread.join();
  const Seconds elapsed = Clock::now() - start;
  for (const absl::Status& status : statuses) {
    ABSL_RETURN_IF_ERROR(status);
  }

  Findings findings;
  findings.traffic = DescribeBatches(answers) + DescribeSpeed(answers, elapsed);
  for (Answer& answer : answers) findings.bins.push_back(std::move(answer.bins));
  return findings;
}

}  // namespace spectrad::demo
