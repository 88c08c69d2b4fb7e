#include "server/metrics/exporter.h"

#include <exception>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"
#include "server/port.h"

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
  const auto failure = [&](std::string_view why) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on --metrics_listen=", listen, ": ", why));
  };
  std::unique_ptr<Exporter> exporter(new Exporter);
  // The HTTP server would take only one address of a name, and cannot be handed a socket. So the
  // port is opened here to learn the addresses, and then closed for the server to open again.
  std::vector<std::string> addresses;
  if (const absl::StatusOr<Port> port = Port::Open(listen); port.ok()) {
    exporter->address_ = port->address;
    for (const Port::Socket& socket : port->sockets) {
      // "+PORT" is the server's way to say both IPv4 and IPv6.
      addresses.push_back(
          absl::StrCat(socket.host == "[::]" ? "+" : socket.host + ":", port->number));
    }
  } else {
    return failure(port.status().message());
  }
  try {
    // A silent client holds one of the threads until its time is up.
    const std::vector<std::string> options = {"listening_ports",    absl::StrJoin(addresses, ","),
                                              "num_threads",        "4",
                                              "request_timeout_ms", "3000"};
    exporter->parts_.reset(new Parts{std::make_shared<Page>(metrics, std::move(readings)),
                                     prometheus::Exposer(options)});
  } catch (const std::exception& error) {
    return failure(error.what());
  }
  exporter->parts_->exposer.RegisterCollectable(exporter->parts_->page);
  return exporter;
}

Exporter::Exporter() = default;
Exporter::~Exporter() = default;

}  // namespace spectrad
