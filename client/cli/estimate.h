// psd, peaks and spectrogram. They send a recording in blocks of whole segments, so its length does
// not matter. See job.h for what their statuses mean.

#ifndef SPECTRAD_CLIENT_CLI_ESTIMATE_H_
#define SPECTRAD_CLIENT_CLI_ESTIMATE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/job.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

// How to estimate power spectra along the last axis. A two-sided one is shifted, so that frequency
// rises from bin to bin.
struct Estimate {
  // Without a length, segments have 256 samples, or all of a shorter signal. The sample rate is the
  // recording's.
  v1::Segments segments;
  // How to fold the segments. Unset: keep each one's spectrum.
  std::optional<v1::Reduction> reduction = {};
  bool decibels = false;
  // A last step, `top_k` or `peaks`.
  std::optional<v1::Step> selection = {};
  // Report, and start the fold again, after each such stretch of the recording. A pipe without a
  // rate goes by the clock.
  std::optional<absl::Duration> every = {};
};

absl::Status RunEstimate(const Client& client, const Job& job, const Estimate& estimate);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_ESTIMATE_H_
