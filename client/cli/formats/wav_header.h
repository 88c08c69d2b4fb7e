// Checks a WAV file's header against itself and against the file's length.
//
// libsndfile makes the best of a damaged file without saying so: it returns what is left of one
// that is cut short, and guesses when fields disagree. Such files are refused here first.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_WAV_HEADER_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_WAV_HEADER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace spectrad::cli {

// Whether `contents` starts as RIFF, RIFX or RF64 audio does.
bool IsWav(std::string_view contents);

// Returns the number of frames, unless the samples are compressed in blocks.
absl::StatusOr<std::optional<std::int64_t>> CheckWavHeader(std::string_view contents);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_WAV_HEADER_H_
