// WAV audio: RIFF, RIFX and RF64.
//
// libsndfile makes the best of a damaged file without saying so, refuses integers above 32 bits,
// and cannot follow a pipe through callbacks. So the header is checked and plain samples are read
// here, and it decodes the other encodings.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

bool IsWav(std::string_view head);

// Full scale is 1. The dtype is float32, or float64 for integers above 24 bits and for doubles.
absl::StatusOr<std::unique_ptr<Reader>> OpenWav(std::unique_ptr<Input> input);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_
