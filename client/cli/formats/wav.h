// WAV audio, decoded by libsndfile.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/recording.h"

namespace spectrad::cli {

// The samples have shape [frames] for one channel, and [channels, frames] for more. Integers are
// scaled so that full scale is 1. The dtype is float32, or float64 where that would lose bits.
absl::StatusOr<Recording> DecodeWav(std::string_view contents);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_WAV_H_
