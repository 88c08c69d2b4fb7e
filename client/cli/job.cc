#include "client/cli/job.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/draft.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/printable.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

// Enough decimals, and at least 2, to tell apart numbers that differ by `step`.
int DecimalsFor(double step) { return std::clamp(1 - std::floor(std::log10(step)), 2.0, 17.0); }

std::atomic<std::chrono::steady_clock::time_point> last_signal;

void OnSignal(int number) {
  const auto now = std::chrono::steady_clock::now();
  // One signal may come twice: timeout(1) sends it to the process and to its group, and both the
  // shell and the terminal send SIGHUP.
  const bool echo =
      now - last_signal.exchange(now) < std::chrono::milliseconds(100) || number == SIGHUP;
  if (number != SIGQUIT && (Input::StopPipe() || (echo && Input::StopWasAsked()))) return;
  Draft::RemoveAll();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void HandleSignals() {
  // Past a limit on file size, let the write fail, so that the unfinished file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    std::signal(number, OnSignal);
  }
}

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
  const auto renumber = [&]<typename T>(std::optional<Tensor>& places, T first) {
    if (!places || first == 0) return;
    places = Generate(places->dtype(), shape, [&](std::int64_t i) {
      const T place = ElementAt<T>(*places, i);
      return place < 0 ? place : first + place;
    });
  };
  renumber(part.indices, layout.first_place);
  renumber(part.positions, static_cast<double>(layout.first_place));
  return part;
}

absl::StatusOr<Layout> StartLayout(const Job& job, const Signal& signal) {
  if (job.input.center.value_or(0) != 0 && !signal.rate) {
    return Misuse("--center needs --rate, since the input does not give one");
  }
  const std::filesystem::path path = job.input.path;
  const std::string source = path == "-" ? "standard input" : path.filename().string();
  for (const std::string& note : signal.notes) Tell(absl::StrCat(source, ": ", note));
  return Layout{.source = Printable(source, 90),
                .rate = signal.rate,
                .center = signal.rate ? signal.center : std::nullopt,
                .names = signal.names,
                .view = job.view};
}

absl::StatusOr<std::vector<v1::Step>> LayOutSpectrum(const Job& job,
                                                     const FrequencyAxis& frequencies, int margin,
                                                     Layout& layout) {
  const double step = frequencies.rate / frequencies.length;
  const auto at = [=, center = layout.center.value_or(0)](double bin) {
    return center + frequencies.At(bin);
  };
  layout.scales = {{layout.rate ? "hertz" : "cycles/sample", at, DecimalsFor(step)}};
  absl::StrAppend(&layout.caption, "; bins ", FormatFrequency(step, layout), " apart");
  const double bins = frequencies.full_spectrum ? frequencies.length : frequencies.length / 2 + 1;
  const auto bin_of = [&](double x) { return (x - at(0)) / step; };
  const Range band = job.band.value_or(Range());
  const double first = band.low ? std::max(0.0, std::ceil(bin_of(*band.low) - 1e-6)) : 0;
  const double end = band.high ? std::min(bins, std::floor(bin_of(*band.high) + 1e-6) + 1) : bins;
  if (first >= end) {
    return Misuse(
        absl::StrFormat("--band holds no bin: they run from %.12g to %.12g %s, %.4g apart", at(0),
                        at(bins - 1), layout.scales[0].heading, step));
  }
  if (job.view.logarithmic && at(first) < 0) {
    return Misuse("--log-frequency cannot show negative frequencies: add --band 0:");
  }
  layout.first_place = std::max(0.0, first - margin);
  layout.places = std::min(bins, end + margin) - layout.first_place;
  std::vector<v1::Step> steps;
  if (frequencies.shifted) steps.emplace_back().mutable_shift();
  if (job.band) {
    steps.emplace_back().mutable_slice()->set_start(layout.first_place);
    steps.back().mutable_slice()->set_stop(layout.first_place + layout.places);
  }
  return steps;
}

std::string FormatFrequency(double frequency, const Layout& layout) {
  if (!layout.rate) return absl::StrFormat("%.4g cycles/sample", frequency);
  const int thousands = (frequency >= 1e3) + (frequency >= 1e6);
  return absl::StrFormat("%.4g %sHz", frequency / std::pow(1e3, thousands),
                         std::array{"", "k", "M"}[thousands]);
}

Scale SampleScale(const char* heading, double first, double hop) {
  return {heading, [=](double place) { return first + place * hop; }};
}

Scale TimeScale(double rate, double first, double hop) {
  return {"seconds", [=](double place) { return (first + place * hop) / rate; },
          DecimalsFor(hop / rate)};
}

}  // namespace spectrad::cli
