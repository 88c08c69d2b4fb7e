#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"
#include "client/cli/formats/recording.h"
#include "tests/fuzz/targets.h"

namespace spectrad {
namespace {

std::unique_ptr<cli::Input> InputOf(std::string_view bytes) {
  return cli::Input::Of(std::string(bytes));
}

// Reads everything, and checks what the commands rely on.
absl::StatusOr<Tensor> ReadChecked(cli::OpenedReader reader) {
  ABSL_RETURN_IF_ERROR(reader.status());
  ABSL_ASSIGN_OR_RETURN(const cli::Recording recording, cli::ReadWhole(**reader));
  const cli::Signal& signal = recording.signal;
  const double rate = signal.rate.value_or(1);
  const bool names_fit =
      signal.names.empty() || signal.rows == std::vector{std::ssize(signal.names)};
  const bool printable = std::ranges::all_of(
      signal.names, [](const std::string& name) { return cli::Printable(name) == name; });
  if (!std::isfinite(rate) || rate <= 0 || !std::isfinite(signal.center.value_or(0)) ||
      !names_fit || !printable || recording.samples.dtype() != signal.dtype) {
    std::abort();
  }
  return recording.samples;
}

}  // namespace

absl::Status FuzzNpy(std::string_view input) {
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, ReadChecked(cli::OpenNpy(InputOf(input))));
  // What was read can be written and read again.
  std::string file = cli::EncodeNpyHeader(tensor.dtype(), tensor.shape()).value();
  file.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  const Tensor again = ReadChecked(cli::OpenNpy(InputOf(file))).value();
  if (again.dtype() != tensor.dtype() || again.shape() != tensor.shape() ||
      !std::ranges::equal(again.bytes(), tensor.bytes())) {
    std::abort();
  }
  return absl::OkStatus();
}

absl::Status FuzzSigmf(std::string_view input) {
  if (cli::IsArchive(input)) {
    return ReadChecked(cli::OpenArchive(InputOf(input), {})).status();
  }
  const std::string_view metadata = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(input.size(), metadata.size() + 1));
  const auto open_dataset = [&](const std::string&) { return InputOf(input); };
  return ReadChecked(cli::OpenSigmf(metadata, open_dataset, /*knows_center=*/false)).status();
}

absl::Status FuzzText(std::string_view input) {
  ReadChecked(cli::OpenText(std::string(input), {.path = "", .rate = 1, .time_axis = 1}))
      .IgnoreError();
  return ReadChecked(cli::OpenText(std::string(input), {})).status();
}

absl::Status FuzzWav(std::string_view input) {
  return ReadChecked(cli::OpenWav(InputOf(input))).status();
}

}  // namespace spectrad
