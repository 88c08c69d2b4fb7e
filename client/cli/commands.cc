#include "client/cli/commands.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/file.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/recording.h"
#include "client/cli/table.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

ExitCode Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return Fail(kFileError, absl::StrCat("standard output: ", std::strerror(errno)));
  }
  return kSuccess;
}

ExitCode FailCall(const absl::Status& status) {
  return Fail(absl::IsInvalidArgument(status) ? kUsageError : kServerError, status.message());
}

std::string IndicesPath(const std::string& path) {
  return std::filesystem::path(path).replace_extension(".indices.npy");
}

std::string_view PayloadOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

absl::Status Save(const Client::Result& result, const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(result.output));
  const OutputFile values = {path, {header, PayloadOf(result.output)}};
  if (!result.indices) return WriteFiles({values});
  const Tensor& indices = *result.indices;
  ABSL_ASSIGN_OR_RETURN(const std::string indices_header, EncodeNpyHeader(indices));
  return WriteFiles({values, {IndicesPath(path), {indices_header, PayloadOf(indices)}}});
}

// Saves or prints what the server answered.
ExitCode Deliver(const absl::StatusOr<Client::Result>& answer, const std::string& path,
                 const TableLayout& layout) {
  if (!answer.ok()) return FailCall(answer.status());
  const Client::Result& result = *answer;
  const Tensor& output = result.output;
  const std::string summary =
      absl::StrCat(NameOf(output.dtype()), " ", ShapeToString(output.shape()), ", computed on ",
                   result.execution.device());
  if (!path.empty()) {
    if (const absl::Status saved = Save(result, path); !saved.ok()) {
      return Fail(kFileError, saved.message());
    }
    return Print(absl::StrCat(summary, ", saved to ", path,
                              result.indices ? " and " + IndicesPath(path) : "", "\n"));
  }
  const int rank = std::ssize(output.shape());
  if (layout.axis < -rank || layout.axis >= rank) {
    return Fail(kServerError, absl::StrCat("the result has no axis ", layout.axis, ": ", summary));
  }
  return Print(absl::StrCat(summary, "\n", FormatTable(output, result.indices, layout)));
}

TableLayout LayoutOfTransform(const Recording& recording, const v1::FftOptions& options) {
  TableLayout layout;
  if (!options.axes().empty()) layout.axis = *options.axes().rbegin();
  const bool full_spectrum = options.kind() == v1::FftOptions::KIND_FFT;
  if (!full_spectrum && options.kind() != v1::FftOptions::KIND_RFFT) return layout;

  layout.place = "bin";
  const std::vector<std::int64_t>& shape = recording.samples.shape();
  const bool along_time = layout.axis == -1 || layout.axis == std::ssize(shape) - 1;
  if (recording.rate && along_time) {
    const std::int64_t length = options.lengths().empty() ? -1 : *options.lengths().rbegin();
    layout.frequencies = {*recording.rate, length == -1 ? shape.back() : length, full_spectrum};
  }
  return layout;
}

std::string FormatBytes(std::int64_t bytes) {
  if (bytes < 1 << 20) return absl::StrCat(bytes, " bytes");
  return bytes < 1 << 30 ? absl::StrFormat("%.1f MiB", bytes / 0x1p20)
                         : absl::StrFormat("%.1f GiB", bytes / 0x1p30);
}

}  // namespace

ExitCode Fail(ExitCode code, std::string_view message) {
  absl::FPrintF(stderr, "spectra: %s\n", message);
  return code;
}

ExitCode RunFft(const Client& client, const Paths& paths, const v1::FftOptions& options,
                std::optional<std::int64_t> top) {
  const absl::StatusOr<Recording> recording = ReadRecording(paths.input);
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
  const absl::StatusOr<Recording> recording = ReadRecording(paths.input);
  if (!recording.ok()) return Fail(kFileError, recording.status().message());
  return Deliver(client.TopK(recording->samples.view(), options), paths.output,
                 {.axis = options.has_axis() ? options.axis() : -1});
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
