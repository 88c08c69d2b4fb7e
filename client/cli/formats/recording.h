// Input files, whatever their format. Errors are FAILED_PRECONDITION, start with the path, and name
// the cause.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/reader.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

// What is read whole travels in one gRPC message.
inline constexpr std::int64_t kMaxRecordingBytes = std::int64_t{2} << 30;

inline constexpr std::array<std::string_view, 4> kRawFormats = {"cu8", "cs8", "cs16", "cf32"};

// A file, and what the user says of it in place of what it says itself.
struct Source {
  // "-" is standard input.
  std::string path;
  // One of kRawFormats. Empty: SigMF and raw I/Q are told by extension, the rest by their contents.
  std::string format = {};
  std::optional<double> rate = {};
  std::optional<double> center = {};
};

absl::StatusOr<std::unique_ptr<Reader>> OpenRecording(const Source& source);

struct Recording {
  // Row-major, with time last. The signal's unit has been applied.
  Tensor samples;
  Signal signal;
};

absl::StatusOr<Recording> ReadRecording(const Source& source);

// Everything that `reader` has, which must not have been read from.
absl::StatusOr<Recording> ReadWhole(Reader& reader);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
