// How a command ends. Results go to standard output or to files, errors to standard error.

#ifndef SPECTRAD_CLIENT_CLI_DELIVERY_H_
#define SPECTRAD_CLIENT_CLI_DELIVERY_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/table.h"
#include "client/cpp/client.h"

namespace spectrad::cli {

enum ExitCode {
  kSuccess = 0,
  // The command line is wrong, in itself or for this input.
  kUsageError = 2,
  // A file cannot be read or written.
  kFileError = 3,
  // The server is absent, full, failing or closed to us, or the request is over one of its limits.
  kServerError = 4,
};

// Prints `message` as an error, and returns `code`.
ExitCode Fail(ExitCode code, std::string_view message);

// Reports a call that failed: a usage error if the server found the request wrong.
ExitCode FailCall(const absl::Status& status);

ExitCode Print(std::string_view text);

// Saves what the server answered to `path`, with any indices and positions beside it, or prints it
// as a table if `path` is empty.
ExitCode Deliver(const absl::StatusOr<Client::Result>& answer, const std::string& path,
                 const TableLayout& layout);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_DELIVERY_H_
