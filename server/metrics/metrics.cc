#include "server/metrics/metrics.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "prometheus/metric_family.h"

namespace spectrad {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr std::array<const char*, 9> kMethodNames = {"Fft",           "TopK",    "Compute",
                                                     "ComputeStream", "Explain", "Describe",
                                                     "ShareMemory",   "Health",  "Reflection"};

void AddSample(MetricFamily& family, double value, std::vector<ClientMetric::Label> labels = {}) {
  ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
}

}  // namespace

void Metrics::CountRequest(Method method, absl::StatusCode code) {
  ++methods_[static_cast<int>(method)].requests[static_cast<int>(code)];
}

void Metrics::CountReceived(Method method, std::int64_t bytes) {
  methods_[static_cast<int>(method)].received_bytes += bytes;
}

void Metrics::CountSent(Method method, std::int64_t bytes) {
  methods_[static_cast<int>(method)].sent_bytes += bytes;
}

void Metrics::Observe(const Outcome& outcome) {
  queue_micros_.Observe(Micros(outcome.queued));
  compute_micros_.Observe(Micros(outcome.computed));
  batch_requests_.Observe(outcome.batch_jobs);
}

std::vector<MetricFamily> Metrics::Collect(const std::vector<Reading>& readings) const {
  std::vector<MetricFamily> families = {
      {"spectrad_requests_total",
       "Requests answered; each message of a stream is one.",
       MetricType::Counter,
       {}},
      {"spectrad_received_bytes_total",
       "Bytes of whole request messages.",
       MetricType::Counter,
       {}},
      {"spectrad_sent_bytes_total", "Bytes of response messages.", MetricType::Counter, {}},
      queue_micros_.Collect("spectrad_queue_seconds",
                            "From a request's admission until its first rows ran.", 1e6, 3, 24),
      compute_micros_.Collect("spectrad_compute_seconds",
                              "From a request's first rows until its last were done.", 1e6, 3, 24),
      batch_requests_.Collect("spectrad_batch_requests",
                              "For each request, how many shared its batch.", 1, 0, 12)};
  for (int i = 0; i < methods_.size(); ++i) {
    const ClientMetric::Label method = {"method", kMethodNames[i]};
    for (int number = 0; number < methods_[i].requests.size(); ++number) {
      // Those that alerts watch start at zero, so that their first rise shows as one.
      const auto code = static_cast<absl::StatusCode>(number);
      using enum absl::StatusCode;
      if (methods_[i].requests[number] > 0 || code == kOk || code == kUnavailable ||
          code == kInternal) {
        AddSample(families[0], methods_[i].requests[number],
                  {{"code", absl::StatusCodeToString(code)}, method});
      }
    }
    AddSample(families[1], methods_[i].received_bytes, {method});
    AddSample(families[2], methods_[i].sent_bytes, {method});
  }
  for (const auto& [name, help, value] : readings) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    AddSample(families.emplace_back(MetricFamily{name, help, type, {}}), value);
  }
  return families;
}

void Metrics::Histogram::Observe(std::int64_t value) {
  const int bucket = std::bit_width<std::uint64_t>(std::max<std::int64_t>(value, 1) - 1);
  ++counts[std::min<int>(bucket, counts.size() - 1)];
  sum += value;
}

MetricFamily Metrics::Histogram::Collect(std::string name, std::string help, double divisor,
                                         int first, int last) const {
  MetricFamily family = {std::move(name), std::move(help), MetricType::Histogram, {{}}};
  ClientMetric::Histogram& histogram = family.metric[0].histogram;
  for (int i = 0; i < counts.size(); ++i) {
    histogram.sample_count += counts[i];
    if (i >= first && i <= last)
      histogram.bucket.push_back({histogram.sample_count, (1 << i) / divisor});
  }
  histogram.bucket.push_back({histogram.sample_count, std::numeric_limits<double>::infinity()});
  histogram.sample_sum = sum / divisor;
  return family;
}

}  // namespace spectrad
