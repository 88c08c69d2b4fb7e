// Encoded audio, such as FLAC, which libsndfile decodes.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_AUDIO_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_AUDIO_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

// Whether `head` starts as FLAC, Ogg, AIFF, AU, CAF, Wave64 or MP3 does.
bool IsAudio(std::string_view head);

// The fault of a file in which another starts at byte `at`.
absl::Status JoinedAt(std::int64_t at);

// Full scale is 1. The dtype is float32, or float64 where that would lose bits. A pipe is read to
// its end first.
absl::StatusOr<std::unique_ptr<Reader>> OpenAudio(std::unique_ptr<Input> input);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_AUDIO_H_
