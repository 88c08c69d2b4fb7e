#include "client/cli/output/sink.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"
#include "client/cli/output/plot/chart.h"
#include "kernels/tensor/shape.h"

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

// Each row is a channel of float32, which does not clip. A complex row is two: I and Q.
class WavSink : public FileSink {
 public:
  using FileSink::FileSink;

  absl::Status Add(const Part& part) override {
    const Tensor& values = part.values;
    const std::int64_t parts = IsComplex(values.dtype()) ? 2 : 1;
    const std::int64_t count = parts * ElementCount(values.shape());
    const std::int64_t channels = count == 0 ? 0 : count / LengthOf(values);
    if (channels == 0 || channels >= 1 << 14 || count >= 1e9) {
      return Misuse("a WAV cannot hold shape ", ShapeToString(values.shape()), ": use .npy");
    }
    double peak = 0;
    const Tensor frames = Generate(Dtype::kFloat32, {count}, [&](std::int64_t i) {
      const std::int64_t at =
          (i % channels / parts * LengthOf(values) + i / channels) * parts + i % parts;
      const double value = IsDoublePrecision(values.dtype()) ? ElementAt<double>(values, at)
                                                             : ElementAt<float>(values, at);
      peak = std::max(peak, std::abs(value));
      return static_cast<float>(value);
    });
    if (peak != 0 && !std::isnormal(static_cast<float>(peak))) {
      return Misuse("the float32 of a WAV cannot hold samples of size ", peak, ": use .npy");
    }
    summary_.Add(part);
    ABSL_RETURN_IF_ERROR(
        draft_->Append(EncodeWavHeader(channels, layout_.rate.value_or(1), 4 * count, parts == 2)));
    return draft_->Append(ViewOf(frames));
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout) {
  if (path.empty()) return MakeTerminalSink(layout);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
  const std::string extension = ExtensionOf(path);
  if (extension == "csv" || extension == "json") return MakeTableSink(std::move(draft), layout);
  if (extension == "png" || extension == "svg")
    return std::make_unique<PictureSink>(std::move(draft), layout);
  if (extension == "wav") {
    const double rate = layout.rate.value_or(0);
    if (rate >= 1 && rate < 0x1p32 && rate == std::floor(rate))
      return std::make_unique<WavSink>(std::move(draft), layout);
    return Misuse("a WAV needs a rate in whole hertz, below 2^32: give --rate");
  }
  return MakeNpySink(std::move(draft));
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::FailedPreconditionError(absl::StrCat("standard output: ", std::strerror(errno)));
  }
  return absl::OkStatus();
}

void Summary::Add(const Part& part) {
  const std::vector<std::int64_t>& shape = part.values.shape();
  const std::int64_t earlier = empty() ? 0 : shape_[shape.size() - 2];
  dtype_ = part.values.dtype();
  shape_ = shape;
  if (earlier > 0) shape_[shape.size() - 2] += earlier;
  device_ = part.device;
}

std::string Summary::ToString() const {
  return absl::StrCat(NameOf(dtype_), " ", ShapeToString(shape_), ", computed on ",
                      Printable(device_));
}

absl::Status Summary::Publish(const std::vector<Draft*>& drafts) const {
  std::string names;
  for (Draft* draft : drafts) {
    ABSL_RETURN_IF_ERROR(draft->Sync());
    if (!names.empty()) names += draft == drafts.back() ? " and " : ", ";
    names += Printable(draft->path());
  }
  for (Draft* draft : drafts) ABSL_RETURN_IF_ERROR(draft->Publish());
  return Print(absl::StrCat(ToString(), ", saved to ", names, "\n"));
}

}  // namespace spectrad::cli
