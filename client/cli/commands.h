// What each of spectra's commands does. Results go to standard output, errors to standard error.

#ifndef SPECTRAD_CLIENT_CLI_COMMANDS_H_
#define SPECTRAD_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/cpp/client.h"

namespace spectrad::cli {

enum ExitCode {
  kSuccess = 0,
  // The command line is wrong, in itself or for this input.
  kUsageError = 2,
  // A file cannot be read or written.
  kFileError = 3,
  // The server is absent, full or failing, or the request is over one of its limits.
  kServerError = 4,
};

// Prints `message` as an error, and returns `code`.
ExitCode Fail(ExitCode code, std::string_view message);

struct Paths {
  std::string input;
  // Ends in ".npy". Empty: print the result.
  std::string output;
};

// With `top`, keeps that many of the strongest bins along the last transformed axis.
ExitCode RunFft(const Client& client, const Paths& paths, const v1::FftOptions& options,
                std::optional<std::int64_t> top);
ExitCode RunTopK(const Client& client, const Paths& paths, const v1::TopKOptions& options);
ExitCode RunDescribe(const Client& client);
ExitCode RunHealth(const Client& client);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_COMMANDS_H_
