// What each of spectra's commands does. Each makes one call to the server.

#ifndef SPECTRAD_CLIENT_CLI_COMMANDS_H_
#define SPECTRAD_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "client/cli/delivery.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

struct Paths {
  std::string input;
  // Ends in ".npy". Empty: print the result.
  std::string output;
};

// How to estimate a power spectrum along the last axis. A two-sided one is shifted, so that
// frequency rises from bin to bin.
struct Estimate {
  // Without a length, segments have 256 samples, or all of a shorter signal. The sample rate is
  // set from `rate`.
  v1::Segments segments;
  // In hertz, in place of the file's own.
  std::optional<double> rate;
  bool decibels = false;
};

struct Convolution {
  std::string kernel_path;
  v1::ConvolveOptions::Mode mode = v1::ConvolveOptions::MODE_FULL;
  bool correlate = false;
  // In hertz, in place of the files' own, which must otherwise agree.
  std::optional<double> rate;
};

// With `top`, keeps that many of the strongest bins along the last transformed axis.
ExitCode RunFft(const Client& client, const Paths& paths, const v1::FftOptions& options,
                std::optional<std::int64_t> top);
ExitCode RunTopK(const Client& client, const Paths& paths, const v1::TopKOptions& options);
// With `peaks`, keeps only the spectrum's peaks.
ExitCode RunPsd(const Client& client, const Paths& paths, const Estimate& estimate,
                v1::Reduction reduction, const std::optional<v1::PeaksOptions>& peaks);
// With `top`, keeps that many of each segment's strongest bins.
ExitCode RunSpectrogram(const Client& client, const Paths& paths, const Estimate& estimate,
                        std::optional<std::int64_t> top);
ExitCode RunConvolve(const Client& client, const Paths& paths, const Convolution& convolution);
ExitCode RunDescribe(const Client& client);
ExitCode RunHealth(const Client& client);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_COMMANDS_H_
