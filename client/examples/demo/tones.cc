#include "client/examples/demo/tones.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/examples/demo/crowd.h"

namespace spectrad::demo {
namespace {

constexpr int kRate = 48000;
constexpr int kSegmentLength = 4096;
constexpr int kHop = 256;
constexpr int kSegmentsPerClient = 64;
constexpr int kTonesPerClient = 3;
constexpr int kClientsShown = 8;
// Against noise of unit variance. The transform lifts a tone ten times above the noise's bins.
constexpr double kAmplitude = 0.316;

using Bins = std::set<std::int64_t>;

struct Signal {
  Bins tones;
  std::vector<float> samples;
};

Signal PlantTones(std::mt19937& random) {
  Signal signal;
  std::uniform_int_distribution<std::int64_t> any_bin(1, kSegmentLength / 2 - 1);
  while (signal.tones.size() < kTonesPerClient) signal.tones.insert(any_bin(random));

  std::normal_distribution<double> noise;
  signal.samples.resize(kSegmentLength + (kSegmentsPerClient - 1) * kHop);
  for (std::size_t i = 0; i < signal.samples.size(); ++i) {
    double sample = noise(random);
    for (const std::int64_t bin : signal.tones) {
      sample += kAmplitude * std::sin(2 * std::numbers::pi * bin * i / kSegmentLength);
    }
    signal.samples[i] = sample;
  }
  return signal;
}

std::string InHertz(const Bins& bins) {
  std::string text;
  for (const double bin : bins) absl::StrAppendFormat(&text, "%9.1f", bin * kRate / kSegmentLength);
  return text;
}

}  // namespace

absl::Status FindPlantedTones(const std::string& address) {
  absl::PrintF(
      "%d clients each look for %d tones, %.0f dB below the noise, in %d segments of %d samples.\n"
      "Each request is a real FFT and a top-k in one trip.\n\n",
      kClients, kTonesPerClient, -10 * std::log10(kAmplitude * kAmplitude / 2), kSegmentsPerClient,
      kSegmentLength);

  std::mt19937 random(1);
  std::vector<Signal> signals(kClients);
  for (Signal& signal : signals) signal = PlantTones(random);
  std::vector<TensorView> segments(kClients * kSegmentsPerClient);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const std::span samples = signals[i % kClients].samples;
    segments[i] = TensorView::Of(samples.subspan(i / kClients * kHop, kSegmentLength));
  }
  ABSL_ASSIGN_OR_RETURN(const Findings findings,
                        FindStrongestBins(address, segments, kTonesPerClient));

  absl::PrintF("  client  %27s  %27s\n", "planted (Hz)", "found (Hz)");
  const int planted = std::ssize(segments) * kTonesPerClient;
  int missed = 0;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Bins& tones = signals[i % kClients].tones;
    Bins found;
    for (const Bin& bin : findings.bins[i]) found.insert(bin.index);
    // The first miss is shown too, wherever it is.
    if (i < kClientsShown || (missed == 0 && found != tones)) {
      absl::PrintF("  %6d  %s  %s%s\n", i % kClients, InHertz(tones), InHertz(found),
                   found == tones ? "" : "  MISSED");
    }
    missed += std::ranges::count_if(tones, [&](std::int64_t bin) { return !found.contains(bin); });
  }
  absl::PrintF("     ...\n\nFound %d of %d tones.\n\n%s", planted - missed, planted,
               findings.traffic);
  if (missed > 0) return absl::InternalError(absl::StrCat(missed, " tones were missed"));
  return absl::OkStatus();
}

}  // namespace spectrad::demo
