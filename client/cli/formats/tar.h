// Tar archives, which is how SigMF puts a recording in one file.

#ifndef SPECTRAD_CLIENT_CLI_FORMATS_TAR_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_TAR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/formats/input.h"

namespace spectrad::cli {

inline constexpr std::int64_t kTarBlockBytes = 512;

struct TarMember {
  std::string name;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

// `head` is the first block.
bool IsTar(std::string_view head);

// The regular files of a POSIX or GNU archive. A pipe is read to its end first.
absl::StatusOr<std::vector<TarMember>> ListTar(Input& input);

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_TAR_H_
