#include "client/cli/formats/recording.h"

#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/file.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/wav.h"
#include "client/cli/formats/wav_header.h"

namespace spectrad::cli {
namespace {

absl::StatusOr<Recording> Decode(std::string contents) {
  if (contents.empty()) return absl::InvalidArgumentError("the file is empty");
  if (IsWav(contents)) return DecodeWav(contents);
  if (IsNpy(contents)) {
    ABSL_ASSIGN_OR_RETURN(Tensor samples, DecodeNpy(std::move(contents)));
    return Recording{std::move(samples), std::nullopt};
  }
  if (contents.starts_with("PK")) {
    return absl::InvalidArgumentError("it is a zip or .npz archive: unzip the .npy files in it");
  }
  return absl::InvalidArgumentError("it is neither a .npy nor a .wav file");
}

}  // namespace

absl::StatusOr<Recording> ReadRecording(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(std::string contents, ReadFile(path, kMaxRecordingBytes));
  absl::StatusOr<Recording> recording = Decode(std::move(contents));
  if (recording.ok()) return recording;
  return absl::Status(recording.status().code(),
                      absl::StrCat(path, ": ", recording.status().message()));
}

}  // namespace spectrad::cli
