// Input files, whatever their format.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/tensor.h"

namespace spectrad::cli {

// A recording travels in one gRPC message, so nothing larger is read or decoded.
inline constexpr std::int64_t kMaxRecordingBytes = std::int64_t{2} << 30;

struct Recording {
  Tensor samples;
  // Samples per second along the last axis, if the file says.
  std::optional<double> rate;
};

// Reads a .npy or a .wav file, which it tells apart by their first bytes. An error's message starts
// with `path` and names the cause.
absl::StatusOr<Recording> ReadRecording(const std::string& path);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_RECORDING_H_
