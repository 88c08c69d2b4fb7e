// The formats that OpenRecording() picks from. `head` is the start of a file. Integer audio and I/Q
// are scaled so that full scale is 1.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_FORMATS_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_FORMATS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/formats/input.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/recording.h"

namespace spectrad::cli {

// NumPy's .npy. Types that Dtype lacks are widened where no value changes, and otherwise refused.
bool IsNpy(std::string_view head);
OpenedReader OpenNpy(std::shared_ptr<Input> input, const Source& source = {});
// What goes before row-major elements, padded to at least `min_bytes`. Fails if NumPy lacks the
// dtype.
absl::StatusOr<std::string> EncodeNpyHeader(Dtype dtype, const std::vector<std::int64_t>& shape,
                                            std::size_t min_bytes = 0);

// RIFF, RIFX and RF64. Plain samples are not left to libsndfile, which makes the best of damage
// without saying so, refuses integers above 32 bits, and cannot follow a pipe through callbacks.
bool IsWav(std::string_view head);
OpenedReader OpenWav(std::unique_ptr<Input> input);
// What goes before `bytes` of interleaved float32 samples. With `iq`, it marks them as I/Q.
std::string EncodeWavHeader(int channels, std::uint32_t rate, std::uint32_t bytes, bool iq);

// What libsndfile decodes, such as FLAC and MP3. A pipe is read to its end first.
bool IsAudio(std::string_view head);
OpenedReader OpenAudio(std::unique_ptr<Input> input, Signal known = {});
// The fault of a file in which another starts at byte `at`.
absl::Status JoinedAt(std::int64_t at);

// SigMF. `open_dataset` opens the file of that name beside the metadata, or with no name
// NAME.sigmf-data. A recording that was retuned on the way is refused, unless one `knows_center`.
inline constexpr std::int64_t kMaxSigmfMetaBytes = 64 << 20;
using OpenDataset = std::function<absl::StatusOr<std::unique_ptr<Input>>(const std::string& name)>;
OpenedReader OpenSigmf(std::string_view metadata, const OpenDataset& open_dataset,
                       bool knows_center);

// An .npz, or a SigMF archive. A pipe is read to its end first.
bool IsArchive(std::string_view head);
OpenedReader OpenArchive(std::unique_ptr<Input> input, const Source& source);

// CSV and other tables. Each channel becomes a row of float64, by the rules in docs/spectra.md.
bool IsText(std::string_view head);
OpenedReader OpenText(std::string text, const Source& source);

// Refuses a format that spectra does not read, and says how to convert it. A file that is said to
// be `raw` is refused only on strong evidence.
absl::Status RefuseForeign(std::string_view head, std::string_view extension, bool raw);

// In lower case, and without the dot.
std::string ExtensionOf(const std::string& path);
// The samples of raw I/Q with this extension or --format.
std::optional<Encoding> RawEncoding(std::string_view name);
// Adds to `signal` what a radio's recorder has put in the file's name, with a note.
void ReadRecorderName(const Source& source, Signal& signal);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_FORMATS_H_
