// The commands. See job.h for what their statuses mean.

#ifndef SPECTRAD_CLIENT_CLI_COMMANDS_H_
#define SPECTRAD_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cli/job.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

// psd, peaks and spectrogram: power spectra along the last axis. A two-sided one is shifted, so
// that frequency rises from bin to bin.
struct Estimate {
  // Without a length, segments have 256 samples, or all of a shorter signal. The sample rate is the
  // recording's.
  v1::Segments segments;
  // How to fold the segments. Unset: keep each one's spectrum.
  std::optional<v1::Reduction> reduction;
  bool decibels = false;
  // A last step, `top_k` or `peaks`.
  std::optional<v1::Step> selection;
  // Report, and start the fold again, after each such stretch of the recording. A pipe without a
  // rate goes by the clock.
  std::optional<absl::Duration> every;
};

// Sends the recording in blocks of whole segments, so its length does not matter. If trouble ends a
// live pipe, the result so far is delivered, and the trouble is then returned. A pipe that had
// to be read whole is saved as it came, in a file that the error names.
absl::Status RunEstimate(const Client& client, const Job& job, const Estimate& estimate);

// With `top`, keeps that many of the strongest bins along the last transformed axis.
absl::Status RunFft(const Client& client, const Job& job, const v1::FftOptions& options,
                    std::optional<std::int64_t> top);
absl::Status RunTopK(const Client& client, const Job& job, const v1::TopKOptions& options);
// The files' rates must agree, unless the job gives one.
absl::Status RunConvolve(const Client& client, const Job& job, const std::string& kernel_path,
                         v1::ConvolveOptions options);
absl::Status RunDescribe(const Client& client);
absl::Status RunHealth(const Client& client);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_COMMANDS_H_
