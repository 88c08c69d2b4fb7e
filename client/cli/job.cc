#include "client/cli/job.h"

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/printable.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

// Enough decimals, and at least 2, to tell apart numbers that differ by `step`.
int DecimalsFor(double step) {
  constexpr int kMostDecimals = 17;
  int decimals = 2;
  while (decimals < kMostDecimals && step * std::pow(10, decimals - 1) < 1) ++decimals;
  return decimals;
}

}  // namespace

void Tell(std::string_view message) { absl::FPrintF(stderr, "spectra: %s\n", Printable(message)); }

absl::Status CallError(const absl::Status& status) {
  if (status.ok() || absl::IsInvalidArgument(status)) return status;
  return absl::UnavailableError(
      absl::StrCat(status.message(),
                   absl::IsUnauthenticated(status) ? "; see --token_file and SPECTRAD_TOKEN" : ""));
}

absl::StatusOr<Part> PartFrom(absl::StatusOr<Client::Result> answer, const Layout& layout) {
  if (!answer.ok()) return CallError(answer.status());
  const std::vector<std::int64_t>& shape = answer->output.shape();
  const int first_axis = layout.time ? layout.axis - 1 : layout.axis;
  if (first_axis < -std::ssize(shape) || layout.axis >= std::ssize(shape)) {
    return absl::InternalError(
        absl::StrCat("the result of shape ", ShapeToString(shape), " has no axis ", first_axis));
  }
  Part part = {
      .values = answer->output, .indices = answer->indices, .device = answer->execution.device()};
  if (part.indices) part.positions = answer->positions;
  return part;
}

absl::StatusOr<Layout> StartLayout(const Job& job, const Signal& signal) {
  if (job.input.center.value_or(0) != 0 && !signal.rate) {
    return absl::InvalidArgumentError("--center needs --rate, since the input does not give one");
  }
  const std::filesystem::path path = job.input.path;
  const std::string source = path == "-" ? "standard input" : path.filename().string();
  if (!signal.note.empty()) Tell(absl::StrCat(source, ": ", signal.note));
  return Layout{.source = Printable(source, 90),
                .rate = signal.rate,
                .center = signal.rate ? signal.center : std::nullopt,
                .names = signal.names};
}

Scale FrequencyScale(const FrequencyAxis& frequencies, const Signal& signal) {
  const double center = signal.rate ? signal.center.value_or(0) : 0;
  return {signal.rate ? "hertz" : "cycles/sample",
          [=](double bin) { return center + frequencies.At(bin); },
          DecimalsFor(frequencies.rate / frequencies.length)};
}

Scale SampleScale(const char* heading, double first, double hop) {
  return {heading, [=](double place) { return first + place * hop; }};
}

Scale TimeScale(double rate, double first, double hop) {
  return {"seconds", [=](double place) { return (first + place * hop) / rate; },
          DecimalsFor(hop / rate)};
}

}  // namespace spectrad::cli
