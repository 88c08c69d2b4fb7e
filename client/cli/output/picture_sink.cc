#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/output/plot/chart.h"
#include "client/cli/output/plot/figure.h"
#include "client/cli/output/sinks.h"

namespace spectrad::cli {
namespace {

class PictureSink : public Sink {
 public:
  PictureSink(std::unique_ptr<Draft> draft, const Layout& layout, bool svg)
      : draft_(std::move(draft)), chart_(layout), svg_(svg) {}

  absl::Status Add(const Part& part) override {
    summary_.Add(part);
    chart_.Add(part);
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    ABSL_ASSIGN_OR_RETURN(const std::string picture,
                          DrawFigure(chart_, svg_ ? MakeSvgCanvas : MakePngCanvas));
    ABSL_RETURN_IF_ERROR(draft_->Append(picture));
    return summary_.Publish({draft_.get()});
  }

 private:
  std::unique_ptr<Draft> draft_;
  Chart chart_;
  bool svg_;
  Summary summary_;
};

}  // namespace

std::unique_ptr<Sink> MakePictureSink(std::unique_ptr<Draft> draft, const Layout& layout,
                                      bool svg) {
  return std::make_unique<PictureSink>(std::move(draft), layout, svg);
}

}  // namespace spectrad::cli
