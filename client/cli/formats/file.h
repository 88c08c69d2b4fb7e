// Whole files in and out. Every error message starts with the file's path.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_FILE_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace spectrad::cli {

// Reads a file, or a pipe to its end. More than `max_bytes` is an error.
absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t max_bytes);

struct OutputFile {
  std::string path;
  // Written one after another.
  std::vector<std::string_view> pieces;
};

// Writes each file beside its path, and renames them into place once all are on the disk. So a
// reader never sees part of a file, and a failed write leaves whatever was there before.
absl::Status WriteFiles(absl::Span<const OutputFile> files);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_FILE_H_
