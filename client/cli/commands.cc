#include "client/cli/commands.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/printable.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {
namespace {

// Opens the output before the call, so that a bad path costs no work.
absl::Status Deliver(const Job& job, const Layout& layout, auto call) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Sink> sink, OpenSink(job.output, layout));
  ABSL_ASSIGN_OR_RETURN(const Part part, PartFrom(call(), layout));
  ABSL_RETURN_IF_ERROR(sink->Add(part));
  return sink->Finish();
}

// Sets the layout's axis, and returns whether that is time.
bool WorkAlong(int axis, const Signal& signal, Layout& layout) {
  layout.axis = axis;
  const bool along_time = axis == -1 || axis == std::ssize(signal.rows);
  if (!along_time) layout.names.clear();
  return along_time;
}

// For work that has no frequencies, and so takes a recording that was retuned on the way.
absl::StatusOr<Recording> ReadUntuned(Source source) {
  source.center = 0;
  return ReadRecording(source);
}

// Returns the steps that follow the transform.
absl::StatusOr<std::vector<v1::Step>> LayOutTransform(const Job& job, const Signal& signal,
                                                      const v1::FftOptions& options,
                                                      Layout& layout) {
  const bool along_time =
      WorkAlong(options.axes().empty() ? -1 : *options.axes().rbegin(), signal, layout);
  if (options.axes().size() > 1 || options.lengths().size() > 1) layout.names.clear();
  const bool full_spectrum = options.kind() <= v1::FftOptions::KIND_FFT;
  const bool forward = full_spectrum || options.kind() == v1::FftOptions::KIND_RFFT;
  const bool rising = job.band || job.view.logarithmic;
  if (rising && !(forward && along_time)) {
    return Misuse("--band and --log-frequency need the kind fft or rfft, along time");
  }
  if (forward) {
    layout.place = "bin";
    layout.level = Layout::kAmplitude;
    layout.label = "Magnitude (dB)";
  }
  std::int64_t length = options.lengths().empty() ? -1 : *options.lengths().rbegin();
  if (length == -1) length = signal.length.value_or(0);
  if (!forward || !along_time || length <= 0) return std::vector<v1::Step>();
  layout.caption = absl::StrCat("FFT of ", length, " points, no window");
  const FrequencyAxis frequencies = {signal.rate.value_or(1), length, full_spectrum,
                                     full_spectrum && rising};
  absl::StatusOr<std::vector<v1::Step>> steps =
      LayOutSpectrum(job, frequencies, /*margin=*/0, layout);
  if (!signal.rate && !rising) layout.scales.clear();
  return steps;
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

absl::Status RunFft(const Client& client, const Job& job, const v1::FftOptions& options,
                    std::optional<std::int64_t> top) {
  ABSL_ASSIGN_OR_RETURN(const Recording recording, ReadRecording(job.input));
  ABSL_ASSIGN_OR_RETURN(Layout layout, StartLayout(job, recording.signal));
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::Step> steps,
                        LayOutTransform(job, recording.signal, options, layout));
  *steps.emplace(steps.begin())->mutable_fft() = options;
  if (top) {
    steps.emplace_back().mutable_top_k()->set_k(*top);
    steps.back().mutable_top_k()->set_axis(layout.axis);
  }
  return Deliver(job, layout, [&] { return client.Compute(recording.samples.view(), steps); });
}

absl::Status RunTopK(const Client& client, const Job& job, const v1::TopKOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Recording recording, ReadUntuned(job.input));
  const Signal& signal = recording.signal;
  ABSL_ASSIGN_OR_RETURN(Layout layout, StartLayout(job, signal));
  layout.center.reset();
  if (WorkAlong(options.has_axis() ? options.axis() : -1, signal, layout)) {
    layout.places = recording.samples.shape().back();
    if (signal.rate) layout.scales = {TimeScale(*signal.rate, signal.first, 1)};
  }
  return Deliver(job, layout, [&] { return client.TopK(recording.samples.view(), options); });
}

absl::Status RunConvolve(const Client& client, const Job& job, const std::string& kernel_path,
                         v1::ConvolveOptions options) {
  ABSL_ASSIGN_OR_RETURN(const Recording input, ReadUntuned(job.input));
  const Source kernel_source = {
      .path = kernel_path, .rate = job.input.rate, .most_channels = 1, .finite = true};
  ABSL_ASSIGN_OR_RETURN(const Recording kernel, ReadUntuned(kernel_source));
  const std::optional<double> input_rate = input.signal.rate;
  const std::optional<double> kernel_rate = kernel.signal.rate;
  if (input_rate && kernel_rate && *input_rate != *kernel_rate) {
    return Misuse(absl::StrFormat(
        "%s is sampled at %.12g Hz, but %s at %.12g Hz: resample one, or give --rate to take them "
        "as they are",
        job.input.path, *input_rate, kernel_path, *kernel_rate));
  }
  for (const std::string& note : kernel.signal.notes) Tell(absl::StrCat(kernel_path, ": ", note));

  ABSL_ASSIGN_OR_RETURN(Layout layout, StartLayout(job, input.signal));
  layout.center.reset();
  layout.rate = input_rate ? input_rate : kernel_rate;
  const std::int64_t taps = kernel.samples.shape().back();
  std::int64_t first = input.signal.first + StartOf(options.mode(), LengthOf(input.samples), taps);
  if (options.correlate()) {
    first -= taps - 1;
    layout.scales.push_back(SampleScale("lag", first, 1));
  }
  if (layout.rate) layout.scales.push_back(TimeScale(*layout.rate, first, 1));
  *options.mutable_kernel()->mutable_tensor() = ToProto(kernel.samples.view());
  v1::Step step;
  *step.mutable_convolve() = std::move(options);
  return Deliver(job, layout, [&] { return client.Compute(input.samples.view(), {&step, 1}); });
}

absl::Status RunDescribe(const Client& client) {
  const absl::StatusOr<v1::DescribeResponse> server = client.Describe();
  if (!server.ok()) return CallError(server.status());
  std::string text = absl::StrCat("version: ", Printable(server->version()), "\n");
  for (const v1::DescribeResponse::Device& device : server->devices()) {
    absl::StrAppend(&text, "device: ", Printable(device.id()), " (", Printable(device.model()),
                    ", ", FormatBytes(device.memory_bytes()), ")\n");
  }
  absl::StrAppend(&text, "largest message: ", FormatBytes(server->max_message_bytes()), "\n");
  absl::StrAppend(&text, "shared memory: ", server->shared_memory() ? "yes" : "no", "\n");
  return Print(text);
}

absl::Status RunHealth(const Client& client) {
  const absl::Status health = client.Health();
  return health.ok() ? Print("serving\n") : absl::UnavailableError(health.message());
}

}  // namespace spectrad::cli
