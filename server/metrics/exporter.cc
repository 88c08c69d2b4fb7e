#include "server/metrics/exporter.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"

namespace spectrad {
namespace {

class Page final : public prometheus::Collectable {
 public:
  Page(const Metrics& metrics, Exporter::Readings readings)
      : metrics_(metrics), readings_(std::move(readings)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    return metrics_.Collect(readings_());
  }

 private:
  const Metrics& metrics_;
  const Exporter::Readings readings_;
};

}  // namespace

struct Exporter::Parts {
  std::shared_ptr<Page> page;
  prometheus::Exposer exposer;
};

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(const std::string& listen,
                                                          const Metrics& metrics,
                                                          Readings readings) {
  std::unique_ptr<Exporter> exporter(new Exporter);
  try {
    // A silent client holds one of the threads until its time is up.
    const std::vector<std::string> options = {"listening_ports",    listen, "num_threads", "4",
                                              "request_timeout_ms", "3000"};
    exporter->parts_.reset(new Parts{std::make_shared<Page>(metrics, std::move(readings)),
                                     prometheus::Exposer(options)});
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on --metrics_listen=", listen,
                     ": the port is in use, or the address is not this machine's"));
  }
  prometheus::Exposer& exposer = exporter->parts_->exposer;
  exposer.RegisterCollectable(exporter->parts_->page);
  exporter->address_ =
      absl::StrCat(listen.substr(0, listen.rfind(':') + 1), exposer.GetListeningPorts().at(0));
  return exporter;
}

Exporter::Exporter() = default;
Exporter::~Exporter() = default;

}  // namespace spectrad
