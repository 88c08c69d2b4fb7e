#ifndef SPECTRAD_SERVER_SECURITY_TOKENS_H_
#define SPECTRAD_SERVER_SECURITY_TOKENS_H_

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "kernels/threads/mutex.h"
#include "server/security/watched_file.h"

namespace spectrad {

// The bearer tokens in a file: one a line, less blank lines and those that start with '#'.
//
// Only their digests are kept, and no error quotes the file. Thread-safe, but for Reload().
class Tokens {
 public:
  using Digest = std::array<unsigned char, 32>;

  // Fails if the file is unreadable or no regular file, or holds a bad line or no token.
  static absl::StatusOr<std::unique_ptr<Tokens>> Load(std::string path);

  static Digest DigestOf(std::string_view token);

  // Takes the same time whichever token matches, and however nearly.
  bool Allow(const Digest& digest) const ABSL_LOCKS_EXCLUDED(mutex_);

  // Takes up a changed file once it has settled. Returns an error once for each change that leaves
  // it unfit. Its good lines apply all the same; the old tokens stay only if it cannot be read.
  absl::Status Reload() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Contents {
    std::vector<Digest> digests;
    // The numbers of the lines that hold no valid token.
    std::vector<int> bad_lines;

    bool operator==(const Contents&) const = default;
  };
  using Reading = absl::StatusOr<Contents>;

  Tokens(std::string path, const Reading& first) : path_(std::move(path)), settling_(first) {}

  static Reading Read(const std::string& path);
  absl::Status Use(const Reading& reading) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string path_;
  Settling<Reading> settling_;
  mutable Mutex mutex_;
  std::vector<Digest> digests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_SECURITY_TOKENS_H_
