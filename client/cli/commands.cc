#include "client/cli/commands.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/recording.h"
#include "client/cli/frequency.h"
#include "client/cli/table.h"

namespace spectrad::cli {
namespace {

constexpr std::int64_t kDefaultSegmentLength = 256;

Scale FrequencyScale(const char* heading, const FrequencyAxis& frequencies) {
  return {heading, [frequencies](double bin) { return frequencies.At(bin); },
          DecimalsFor(frequencies.rate / frequencies.length)};
}

// For places that lie `hop` samples apart, from sample `first`.
Scale SampleScale(const char* heading, double first, double hop) {
  return {heading, [=](double place) { return first + place * hop; }};
}

Scale TimeScale(double rate, double first, double hop) {
  return {"seconds", [=](double place) { return (first + place * hop) / rate; },
          DecimalsFor(hop / rate)};
}

TableLayout LayoutOfTransform(const Recording& recording, const v1::FftOptions& options) {
  TableLayout layout;
  if (!options.axes().empty()) layout.axis = *options.axes().rbegin();
  const bool full_spectrum = options.kind() == v1::FftOptions::KIND_FFT;
  if (!full_spectrum && options.kind() != v1::FftOptions::KIND_RFFT) return layout;

  layout.place = "bin";
  const std::vector<std::int64_t>& shape = recording.samples.shape();
  const bool along_time = layout.axis == -1 || layout.axis == std::ssize(shape) - 1;
  if (recording.signal.rate && along_time) {
    const std::int64_t length = options.lengths().empty() ? -1 : *options.lengths().rbegin();
    layout.scales = {FrequencyScale(
        "hertz", {*recording.signal.rate, length == -1 ? shape.back() : length, full_spectrum})};
  }
  return layout;
}

// An Estimate for one recording, with nothing left to the server's defaults that the table needs.
struct Spectrum {
  v1::Segments segments;
  // A first step for the caller to fill in, and those that follow it.
  std::vector<v1::Step> steps;
  TableLayout layout;
};

Spectrum SpectrumOf(const Recording& recording, const Estimate& estimate) {
  const std::optional<double> rate = estimate.rate ? estimate.rate : recording.signal.rate;
  v1::Segments segments = estimate.segments;
  if (segments.length() == 0) {
    segments.set_length(
        std::clamp<std::int64_t>(recording.samples.shape().back(), 1, kDefaultSegmentLength));
  }
  if (!segments.has_overlap()) segments.set_overlap(segments.length() / 2);
  if (segments.fft_length() == 0) segments.set_fft_length(segments.length());
  if (rate) segments.set_sample_rate(*rate);
  const bool two_sided = segments.two_sided() || IsComplex(recording.samples.dtype());

  std::vector<v1::Step> steps(1);
  if (two_sided) steps.emplace_back().mutable_shift();
  if (estimate.decibels) steps.emplace_back().set_elementwise(v1::ELEMENTWISE_DECIBELS);

  const FrequencyAxis frequencies = {.rate = rate.value_or(1),
                                     .length = segments.fft_length(),
                                     .full_spectrum = two_sided,
                                     .shifted = two_sided};
  return {std::move(segments),
          std::move(steps),
          {.place = "bin",
           .scales = {FrequencyScale(rate ? "hertz" : "cycles/sample", frequencies)},
           .value = estimate.decibels ? "decibels" : "power"}};
}

// When each segment's middle lies.
Scale ScaleOfSegments(const v1::Segments& segments) {
  const double middle = segments.length() / 2.0;
  const double hop = segments.length() - segments.overlap();
  return segments.sample_rate() > 0 ? TimeScale(segments.sample_rate(), middle, hop)
                                    : SampleScale("sample", std::floor(middle), hop);
}

// Where the output of `mode` starts in the full convolution of `n` samples with `m`.
std::int64_t StartOf(v1::ConvolveOptions::Mode mode, std::int64_t n, std::int64_t m) {
  if (mode == v1::ConvolveOptions::MODE_SAME) return (m - 1) / 2;
  return mode == v1::ConvolveOptions::MODE_VALID ? std::min(n, m) - 1 : 0;
}

std::string FormatBytes(std::int64_t bytes) {
  if (bytes < 1 << 20) return absl::StrCat(bytes, " bytes");
  return bytes < 1 << 30 ? absl::StrFormat("%.1f MiB", bytes / 0x1p20)
                         : absl::StrFormat("%.1f GiB", bytes / 0x1p30);
}

}  // namespace

ExitCode RunFft(const Client& client, const Paths& paths, const v1::FftOptions& options,
                std::optional<std::int64_t> top) {
  const absl::StatusOr<Recording> recording = ReadRecording({paths.input});
  if (!recording.ok()) return Fail(kFileError, recording.status().message());
  const TensorView input = recording->samples.view();
  const TableLayout layout = LayoutOfTransform(*recording, options);
  if (!top) return Deliver(client.Fft(input, options), paths.output, layout);

  std::vector<v1::Step> steps(2);
  *steps[0].mutable_fft() = options;
  steps[1].mutable_top_k()->set_k(*top);
  steps[1].mutable_top_k()->set_axis(layout.axis);
  return Deliver(client.Compute(input, steps), paths.output, layout);
}

ExitCode RunTopK(const Client& client, const Paths& paths, const v1::TopKOptions& options) {
  const absl::StatusOr<Recording> recording = ReadRecording({paths.input});
  if (!recording.ok()) return Fail(kFileError, recording.status().message());
  return Deliver(client.TopK(recording->samples.view(), options), paths.output,
                 {.axis = options.has_axis() ? options.axis() : -1});
}

ExitCode RunPsd(const Client& client, const Paths& paths, const Estimate& estimate,
                v1::Reduction reduction, const std::optional<v1::PeaksOptions>& peaks) {
  const absl::StatusOr<Recording> recording = ReadRecording({paths.input});
  if (!recording.ok()) return Fail(kFileError, recording.status().message());
  auto [segments, steps, layout] = SpectrumOf(*recording, estimate);
  *steps[0].mutable_welch()->mutable_segments() = segments;
  steps[0].mutable_welch()->set_reduction(reduction);
  if (peaks) {
    *steps.emplace_back().mutable_peaks() = *peaks;
    ++layout.scales[0].decimals;  // Peaks are placed between bins.
  }
  return Deliver(client.Compute(recording->samples.view(), steps), paths.output, layout);
}

ExitCode RunSpectrogram(const Client& client, const Paths& paths, const Estimate& estimate,
                        std::optional<std::int64_t> top) {
  const absl::StatusOr<Recording> recording = ReadRecording({paths.input});
  if (!recording.ok()) return Fail(kFileError, recording.status().message());
  auto [segments, steps, layout] = SpectrumOf(*recording, estimate);
  *steps[0].mutable_spectrogram()->mutable_segments() = segments;
  if (top) steps.emplace_back().mutable_top_k()->set_k(*top);
  layout.row_scale = ScaleOfSegments(segments);
  return Deliver(client.Compute(recording->samples.view(), steps), paths.output, layout);
}

ExitCode RunConvolve(const Client& client, const Paths& paths, const Convolution& convolution) {
  const absl::StatusOr<Recording> signal = ReadRecording({paths.input});
  if (!signal.ok()) return Fail(kFileError, signal.status().message());
  const absl::StatusOr<Recording> kernel = ReadRecording({convolution.kernel_path});
  if (!kernel.ok()) return Fail(kFileError, kernel.status().message());
  const std::optional<double> signal_rate = signal->signal.rate;
  const std::optional<double> kernel_rate = kernel->signal.rate;
  if (!convolution.rate && signal_rate && kernel_rate && *signal_rate != *kernel_rate) {
    return Fail(kUsageError,
                absl::StrCat(paths.input, " is sampled at ", *signal_rate, " Hz, but ",
                             convolution.kernel_path, " at ", *kernel_rate,
                             " Hz: resample one, or give --rate to take them as they are"));
  }

  v1::Step step;
  v1::ConvolveOptions& options = *step.mutable_convolve();
  *options.mutable_kernel()->mutable_tensor() = ToProto(kernel->samples.view());
  options.set_mode(convolution.mode);
  options.set_correlate(convolution.correlate);

  TableLayout layout;
  const std::int64_t taps = kernel->samples.shape().back();
  std::int64_t first = StartOf(convolution.mode, signal->samples.shape().back(), taps);
  if (convolution.correlate) {
    first -= taps - 1;
    layout.scales.push_back(SampleScale("lag", first, 1));
  }
  const std::optional<double> file_rate = signal_rate ? signal_rate : kernel_rate;
  if (const std::optional<double> rate = convolution.rate ? convolution.rate : file_rate) {
    layout.scales.push_back(TimeScale(*rate, first, 1));
  }
  return Deliver(client.Compute(signal->samples.view(), {&step, 1}), paths.output, layout);
}

ExitCode RunDescribe(const Client& client) {
  const absl::StatusOr<v1::DescribeResponse> server = client.Describe();
  if (!server.ok()) return FailCall(server.status());
  std::string text = absl::StrCat("version: ", server->version(), "\n");
  for (const v1::DescribeResponse::Device& device : server->devices()) {
    absl::StrAppend(&text, "device: ", device.id(), " (", device.model(), ", ",
                    FormatBytes(device.memory_bytes()), ")\n");
  }
  absl::StrAppend(&text, "largest message: ", FormatBytes(server->max_message_bytes()), "\n");
  return Print(text);
}

ExitCode RunHealth(const Client& client) {
  const absl::Status health = client.Health();
  return health.ok() ? Print("serving\n") : Fail(kServerError, health.message());
}

}  // namespace spectrad::cli
