#ifndef SPECTRAD_CLIENT_CLI_FORMATS_DRAFT_H_
#define SPECTRAD_CLIENT_CLI_FORMATS_DRAFT_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace spectrad::cli {

// A file that is written under a hidden name beside its path, and renamed once it is whole. So a
// reader never sees part of it, and a failure leaves whatever was there before. Errors are
// FAILED_PRECONDITION, and start with the path. Not thread-safe.
class Draft {
 public:
  static absl::StatusOr<std::unique_ptr<Draft>> Create(const std::string& path);

  // Removes every unpublished draft. For a signal handler that then ends the process.
  static void RemoveAll();

  // Removes the draft, unless it was published.
  ~Draft();

  const std::string& path() const { return path_; }

  absl::Status Append(std::string_view bytes) { return WriteAt(size_, bytes); }
  absl::Status WriteAt(std::int64_t offset, std::string_view bytes);
  absl::StatusOr<std::string> ReadAt(std::int64_t offset, std::int64_t count) const;

  // Puts the contents on the disk. Call it on all of a set of files before publishing any.
  absl::Status Sync();
  absl::Status Publish();

 private:
  Draft() = default;

  absl::Status Failure(int error) const;

  std::string path_;
  // With symbolic links followed: renaming onto one would replace the link itself.
  std::string target_;
  // Empty unless the draft exists.
  std::string hidden_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::int64_t size_ = 0;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_FORMATS_DRAFT_H_
