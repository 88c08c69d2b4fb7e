#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/formats.h"
#include "client/cli/output/plot/chart.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {
namespace {

class PictureSink : public FileSink {
 public:
  using FileSink::FileSink;

  absl::Status Add(const Part& part) override {
    summary_.Add(part);
    chart_.Add(part);
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    const auto encode = ExtensionOf(draft_->path()) == "svg" ? EncodeSvg : EncodePng;
    ABSL_RETURN_IF_ERROR(draft_->Append(encode(DrawFigure(chart_))));
    return FileSink::Finish();
  }

 private:
  Chart chart_{layout_};
};

}  // namespace

std::unique_ptr<Sink> MakePictureSink(std::unique_ptr<Draft> draft, const Layout& layout) {
  return std::make_unique<PictureSink>(std::move(draft), layout);
}

}  // namespace spectrad::cli
