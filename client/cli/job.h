// What the commands that read a file share.
//
// A command's status says whose fault a failure is: INVALID_ARGUMENT for the command line,
// FAILED_PRECONDITION for a file, and any other code for the server.

#ifndef SPECTRAD_CLIENT_CLI_JOB_H_
#define SPECTRAD_CLIENT_CLI_JOB_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/recording.h"
#include "client/cli/frequency.h"
#include "client/cli/output/result.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

struct Job {
  Source input;
  // Empty: print the result.
  std::string output;
  // The frequencies to keep of a spectrum.
  std::optional<Range> band;
  View view;
};

// From now on a signal leaves no unfinished file. If a pipe is being captured, the first SIGINT,
// SIGTERM or SIGHUP ends it and not the process, which finishes with what it has.
void HandleSignals();

// Prints a line on standard error.
void Tell(std::string_view message);

// A failed call as a command's status.
absl::Status CallError(const absl::Status& status);

// A call's result, once it is known to have the axes of `layout`. Indices count from its place 0.
absl::StatusOr<Part> PartFrom(absl::StatusOr<Client::Result> answer, const Layout& layout);

// A layout that describes the input, and tells the user what was assumed about it.
absl::StatusOr<Layout> StartLayout(const Job& job, const Signal& signal);

// Lays out a spectrum, and returns the steps that shift it and cut the job's band out of it, with
// `margin` more bins on either side.
absl::StatusOr<std::vector<v1::Step>> LayOutSpectrum(const Job& job,
                                                     const FrequencyAxis& frequencies, int margin,
                                                     Layout& layout);

std::string FormatFrequency(double frequency, const Layout& layout);

// For places that lie `hop` samples apart, from sample `first`.
Scale SampleScale(const char* heading, double first, double hop);
Scale TimeScale(double rate, double first, double hop);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_JOB_H_
