#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/formats.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {
namespace {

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

std::unique_ptr<Sink> MakeWavSink(std::unique_ptr<Draft> draft, const Layout& layout) {
  return std::make_unique<WavSink>(std::move(draft), layout);
}

}  // namespace spectrad::cli
