#ifndef SPECTRAD_SERVER_SECURITY_WATCHED_FILE_H_
#define SPECTRAD_SERVER_SECURITY_WATCHED_FILE_H_

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace spectrad {

// The error for a flag's file, as in "--tls_key 'a.pem' WHY".
inline absl::Status Unfit(std::string_view flag, std::string_view path, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(flag, " '", path, "' ", why));
}

// The contents of a file that will be read again and again. A pipe is refused: the second read
// would find it empty, or wait for ever.
inline absl::StatusOr<std::string> ReadWatchedFile(std::string_view flag, const std::string& path) {
  const auto unreadable = [&] {
    return Unfit(flag, path, "cannot be read: " + std::generic_category().message(errno));
  };
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return unreadable();
  if (!S_ISREG(facts.st_mode)) return Unfit(flag, path, "must be a regular file");
  if (facts.st_size > 16 << 20) return Unfit(flag, path, "must not be over 16 MiB");
  std::ifstream file(path);
  std::string text;
  for (std::array<char, 4096> block; file;) {
    file.read(block.data(), block.size());
    text.append(block.data(), file.gcount());
  }
  if (!file.eof()) return unreadable();
  return text;
}

// Tells a change from a file that is half written: it counts once two reads in a row agree.
template <typename Reading>
class Settling {
 public:
  explicit Settling(const Reading& first) : last_read_(first), last_settled_(first) {}

  // True once for each change.
  bool HasChangedTo(const Reading& reading) {
    return reading == std::exchange(last_read_, reading) &&
           reading != std::exchange(last_settled_, reading);
  }

  const Reading& settled() const { return last_settled_; }

 private:
  Reading last_read_;
  Reading last_settled_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_SECURITY_WATCHED_FILE_H_
