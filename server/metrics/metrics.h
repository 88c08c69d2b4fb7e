#ifndef SPECTRAD_SERVER_METRICS_METRICS_H_
#define SPECTRAD_SERVER_METRICS_METRICS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/batching/job.h"

namespace prometheus {
struct MetricFamily;
}  // namespace prometheus

namespace spectrad {

// What the server counts. Transports and requests call the counting functions, which take no lock,
// and the Exporter reads the totals for each scrape. No label holds a client's text. Thread-safe.
class Metrics {
 public:
  enum class Method {
    kFft,
    kTopK,
    kCompute,
    kComputeStream,
    kExplain,
    kDescribe,
    kShareMemory,
    kHealth,
    kReflection
  };

  // A value that another part of the server keeps. It is a counter if its name ends in "_total".
  struct Reading {
    std::string name;
    std::string help;
    double value;
  };

  void CountRequest(Method method, absl::StatusCode code);
  void CountReceived(Method method, std::int64_t bytes);
  void CountSent(Method method, std::int64_t bytes);
  // Of a request that was computed.
  void Observe(const Outcome& outcome);

  // Our own, and then `readings`.
  std::vector<prometheus::MetricFamily> Collect(const std::vector<Reading>& readings) const;

 private:
  using Counter = std::atomic<std::int64_t>;

  // Of whole numbers of a unit, in buckets that end at the powers of two.
  struct Histogram {
    std::array<Counter, 26> counts = {};
    Counter sum = 0;

    void Observe(std::int64_t value);
    // With the buckets from 2^first to 2^last units, and bounds and sum divided by `divisor`.
    prometheus::MetricFamily Collect(std::string name, std::string help, double divisor, int first,
                                     int last) const;
  };

  struct OfMethod {
    // By status code.
    std::array<Counter, 17> requests = {};
    Counter received_bytes = 0;
    Counter sent_bytes = 0;
  };

  std::array<OfMethod, 9> methods_;
  Histogram queue_micros_;
  Histogram compute_micros_;
  Histogram batch_requests_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_METRICS_METRICS_H_
