#ifndef SPECTRAD_SERVER_METRICS_EXPORTER_H_
#define SPECTRAD_SERVER_METRICS_EXPORTER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/metrics/metrics.h"

namespace spectrad {

// Serves /metrics over HTTP, in Prometheus's text format, until it is destroyed.
class Exporter {
 public:
  // Called for each scrape, on the exporter's threads.
  using Readings = std::function<std::vector<Metrics::Reading>()>;

  // `listen` is HOST:PORT, as for Port::Open(). `metrics` must outlive the exporter.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const std::string& listen,
                                                         const Metrics& metrics, Readings readings);
  ~Exporter();

  // HOST:PORT, with the port that was bound.
  const std::string& address() const { return address_; }

 private:
  struct Parts;

  Exporter();

  std::unique_ptr<Parts> parts_;
  std::string address_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_METRICS_EXPORTER_H_
