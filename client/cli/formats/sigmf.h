// SigMF: samples in NAME.sigmf-data, described by JSON in NAME.sigmf-meta, or both in one archive.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_SIGMF_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_SIGMF_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/reader.h"

namespace spectrad::cli {

inline constexpr std::int64_t kMaxSigmfMetaBytes = 64 << 20;

// Opens the samples: the file of this name beside the metadata, or with no name NAME.sigmf-data.
using OpenDataset = std::function<absl::StatusOr<std::unique_ptr<Input>>(const std::string& name)>;

// Integers are relative to full scale. A recording that was retuned on the way is refused, unless
// the caller `knows_center`.
absl::StatusOr<std::unique_ptr<Reader>> OpenSigmf(std::string_view metadata,
                                                  const OpenDataset& open_dataset,
                                                  bool knows_center);
absl::StatusOr<std::unique_ptr<Reader>> OpenSigmfArchive(std::unique_ptr<Input> input,
                                                         bool knows_center);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_SIGMF_H_
