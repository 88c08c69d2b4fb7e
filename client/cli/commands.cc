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
Source Untuned(Source source) {
  source.center = 0;
  return source;
}

void LayOutTransform(const Recording& recording, const v1::FftOptions& options, Layout& layout) {
  const Signal& signal = recording.signal;
  const bool along_time =
      WorkAlong(options.axes().empty() ? -1 : *options.axes().rbegin(), signal, layout);
  if (options.axes().size() > 1 || options.lengths().size() > 1) layout.names.clear();
  const bool full_spectrum = options.kind() == v1::FftOptions::KIND_FFT;
  if (!full_spectrum && options.kind() != v1::FftOptions::KIND_RFFT) return;

  layout.place = "bin";
  layout.level = Layout::kAmplitude;
  layout.label = "Magnitude (dB)";
  if (!along_time) return;
  std::int64_t length = options.lengths().empty() ? -1 : *options.lengths().rbegin();
  if (length == -1) length = recording.samples.shape().back();
  layout.places = full_spectrum ? length : length / 2 + 1;
  if (signal.rate) layout.scales = {FrequencyScale({*signal.rate, length, full_spectrum}, signal)};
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
  LayOutTransform(recording, options, layout);
  const TensorView input = recording.samples.view();
  if (!top) return Deliver(job, layout, [&] { return client.Fft(input, options); });

  std::vector<v1::Step> steps(2);
  *steps[0].mutable_fft() = options;
  steps[1].mutable_top_k()->set_k(*top);
  steps[1].mutable_top_k()->set_axis(layout.axis);
  return Deliver(job, layout, [&] { return client.Compute(input, steps); });
}

absl::Status RunTopK(const Client& client, const Job& job, const v1::TopKOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Recording recording, ReadRecording(Untuned(job.input)));
  const Signal& signal = recording.signal;
  ABSL_ASSIGN_OR_RETURN(Layout layout, StartLayout(job, signal));
  layout.center.reset();
  if (WorkAlong(options.has_axis() ? options.axis() : -1, signal, layout)) {
    layout.places = recording.samples.shape().back();
    if (signal.rate) layout.scales = {TimeScale(*signal.rate, 0, 1)};
  }
  return Deliver(job, layout, [&] { return client.TopK(recording.samples.view(), options); });
}

absl::Status RunConvolve(const Client& client, const Job& job, const Convolution& convolution) {
  ABSL_ASSIGN_OR_RETURN(const Recording input, ReadRecording(Untuned(job.input)));
  ABSL_ASSIGN_OR_RETURN(
      const Recording kernel,
      ReadRecording(Untuned({.path = convolution.kernel_path, .rate = job.input.rate})));
  const std::optional<double> input_rate = input.signal.rate;
  const std::optional<double> kernel_rate = kernel.signal.rate;
  if (input_rate && kernel_rate && *input_rate != *kernel_rate) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is sampled at %.12g Hz, but %s at %.12g Hz: resample one, or give --rate to take them "
        "as they are",
        job.input.path, *input_rate, convolution.kernel_path, *kernel_rate));
  }
  if (!kernel.signal.note.empty()) {
    Tell(absl::StrCat(convolution.kernel_path, ": ", kernel.signal.note));
  }

  v1::Step step;
  v1::ConvolveOptions& options = *step.mutable_convolve();
  *options.mutable_kernel()->mutable_tensor() = ToProto(kernel.samples.view());
  options.set_mode(convolution.mode);
  options.set_correlate(convolution.correlate);

  ABSL_ASSIGN_OR_RETURN(Layout layout, StartLayout(job, input.signal));
  layout.center.reset();
  layout.rate = input_rate ? input_rate : kernel_rate;
  const std::int64_t taps = kernel.samples.shape().back();
  std::int64_t first = StartOf(convolution.mode, input.samples.shape().back(), taps);
  if (convolution.correlate) {
    first -= taps - 1;
    layout.scales.push_back(SampleScale("lag", first, 1));
  }
  if (layout.rate) layout.scales.push_back(TimeScale(*layout.rate, first, 1));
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
