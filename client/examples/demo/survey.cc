#include "client/examples/demo/survey.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/recording.h"
#include "client/cli/frequency.h"
#include "client/examples/demo/crowd.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

namespace spectrad::demo {
namespace {

constexpr std::int64_t kMaxSegmentLength = 2048;
// A longer recording is sampled, with gaps between the segments.
constexpr std::int64_t kMaxSegments = 1024;
constexpr std::int64_t kMaxLines = 20;
// A peak is several bins wide, so it takes many bins to see a few peaks.
constexpr std::int64_t kBinsAsked = 32;
constexpr int kPeaksShown = 3;
constexpr double kWeakestPeak = 0.01;

std::complex<double> FirstChannelAt(const Tensor& samples, std::int64_t time) {
  return VisitDtype(samples.dtype(), [&]<typename T>(T element) {
    std::memcpy(&element, &samples.bytes()[time * sizeof(T)], sizeof(T));
    const auto [re, im] = Convert<Complex<RealOf<T>>>(element);
    return std::complex<double>(re, im);
  });
}

// Returns doubles, two for a complex sample. The mean is removed and a Hann window applied, scaled
// so that a tone's bin has the tone's amplitude.
std::vector<double> CutSegment(const Tensor& samples, std::int64_t start, std::int64_t length) {
  std::vector<std::complex<double>> raw(length);
  for (std::int64_t i = 0; i < length; ++i) raw[i] = FirstChannelAt(samples, start + i);
  const std::complex<double> mean = std::reduce(raw.begin(), raw.end()) / (1.0 * length);

  const bool complex = IsComplex(samples.dtype());
  std::vector<double> segment;
  for (std::int64_t i = 0; i < length; ++i) {
    const double window = 1 - std::cos(2 * std::numbers::pi * (i + 0.5) / length);
    const std::complex<double> sample = (raw[i] - mean) * (window * (complex ? 1 : 2) / length);
    segment.push_back(sample.real());
    if (complex) segment.push_back(sample.imag());
  }
  return segment;
}

// Lists the bins that have no stronger neighbour.
std::string DescribePeaks(const std::vector<Bin>& bins, const cli::FrequencyAxis& frequencies,
                          bool in_hertz) {
  if (bins.empty() || bins.front().magnitude == 0) return "  silence";
  if (!std::isfinite(bins.front().magnitude)) return "  samples that are not finite";
  std::string text;
  int shown = 0;
  for (auto bin = bins.begin(); bin != bins.end() && shown < kPeaksShown; ++bin) {
    if (bin->magnitude < kWeakestPeak * bins.front().magnitude) break;
    const bool on_a_slope = std::any_of(bins.begin(), bin, [&](const Bin& stronger) {
      const std::int64_t distance = std::abs(stronger.index - bin->index);
      return distance == 1 || distance == frequencies.length - 1;
    });
    if (on_a_slope) continue;
    absl::StrAppendFormat(&text, "  %9.*f%s %4.0f dB", in_hertz ? 1 : 4, frequencies.At(bin->index),
                          in_hertz ? " Hz" : "", 20 * std::log10(bin->magnitude));
    ++shown;
  }
  return text;
}

// One line for the loudest segment in each stretch of the recording.
void PrintTimeline(const Findings& findings, const std::vector<std::int64_t>& starts,
                   const cli::FrequencyAxis& frequencies, bool in_hertz) {
  absl::PrintF("  %9s  strongest frequencies%s\n", in_hertz ? "time" : "sample",
               in_hertz ? "" : ", in cycles a sample");
  const std::int64_t count = std::ssize(starts);
  const std::int64_t lines = std::min(count, kMaxLines);
  for (std::int64_t line = 0; line < lines; ++line) {
    const auto first = findings.bins.begin();
    const auto loudest = std::ranges::max_element(
        first + line * count / lines, first + (line + 1) * count / lines, {},
        [](const std::vector<Bin>& bins) { return bins.empty() ? 0 : bins.front().magnitude; });
    const std::int64_t start = starts[loudest - first];
    absl::PrintF(
        "  %9s%s\n",
        in_hertz ? absl::StrFormat("%.2f s", start / frequencies.rate) : absl::StrCat(start),
        DescribePeaks(*loudest, frequencies, in_hertz));
  }
}

}  // namespace

absl::Status SurveyRecording(const std::string& address, const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const cli::Recording recording, cli::ReadRecording({path}));
  const Tensor& samples = recording.samples;
  const std::optional<double> rate = recording.signal.rate;
  if (samples.bytes().empty()) return absl::InvalidArgumentError(path + ": it holds no samples");
  const bool complex = IsComplex(samples.dtype());
  const std::int64_t total = samples.shape().back();
  const std::int64_t length = std::min(total, kMaxSegmentLength);
  const std::int64_t count = std::min((total + length - 1) / length, kMaxSegments);

  std::vector<std::int64_t> starts(count);
  std::vector<std::vector<double>> segments(count);
  std::vector<TensorView> views(count);
  for (std::int64_t i = 0; i < count; ++i) {
    starts[i] = i == 0 ? 0 : i * (total - length) / (count - 1);
    segments[i] = CutSegment(samples, starts[i], length);
    views[i] = TensorView::Of(segments[i], {length});
    if (complex) views[i].dtype = Dtype::kComplex128;
  }

  absl::PrintF(
      "%s: %d samples%s%s\nSegments: %d of %d samples. Clients: %d.\n\n", path, total,
      rate ? absl::StrCat(" at ", *rate, " Hz") : "",
      samples.shape().size() > 1 ? " in the first row of " + ShapeToString(samples.shape()) : "",
      count, length, std::min<std::int64_t>(count, kClients));
  const std::int64_t k = std::min(kBinsAsked, complex ? length : length / 2 + 1);
  ABSL_ASSIGN_OR_RETURN(const Findings findings, FindStrongestBins(address, views, k));
  PrintTimeline(findings, starts, {rate.value_or(1), length, complex}, rate.has_value());
  absl::PrintF("\n%s", findings.traffic);
  return absl::OkStatus();
}

}  // namespace spectrad::demo
