// Where a result goes: a file or the terminal. Errors are FAILED_PRECONDITION.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/output/result.h"

namespace spectrad::cli {

// Takes a result in parts, in memory that does not grow with their number.
class Sink {
 public:
  virtual ~Sink() = default;

  // Without a time axis there is one part. With one, the parts differ only in their length on it.
  virtual absl::Status Add(const Part& part) = 0;
  // Whether Report() shows what has been added since its last call. Otherwise it does nothing.
  virtual bool reports() const { return false; }
  virtual absl::Status Report() { return absl::OkStatus(); }
  // After at least one part. A file appears only now, and a line on standard output says so.
  virtual absl::Status Finish() = 0;
};

inline constexpr std::array<std::string_view, 5> kOutputExtensions = {".npy", ".csv", ".json",
                                                                      ".png", ".svg"};

// In lower case.
std::string ExtensionOf(const std::string& path);

// `path` has one of kOutputExtensions, or is empty for standard output.
absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout);

// Writes to standard output at once.
absl::Status Print(std::string_view text);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_
