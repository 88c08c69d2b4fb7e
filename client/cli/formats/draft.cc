#include "client/cli/formats/draft.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "client/cli/formats/input.h"

namespace spectrad::cli {
namespace {

// The drafts' names, where a signal handler can find them.
std::array<std::atomic<const char*>, 16> draft_names = {};

void ReplaceDraftName(const char* from, const char* to) {
  for (std::atomic<const char*>& name : draft_names) {
    if (const char* expected = from; name.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Draft>> Draft::Create(const std::string& path) {
  std::unique_ptr<Draft> draft(new Draft);
  draft->path_ = path;
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) return draft->Failure(error.value());
  draft->target_ = target;
  struct stat old = {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    return FileError(path, absl::FailedPreconditionError("it is not a regular file"));
  }
  if (exists && access(target.c_str(), W_OK) != 0) return draft->Failure(errno);

  const std::string hidden =
      target.parent_path() / absl::StrCat(".spectra-", absl::Hex(std::random_device()()), ".part");
  draft->file_.reset(std::fopen(hidden.c_str(), "w+x"));
  if (draft->file_ == nullptr) return draft->Failure(errno);
  draft->hidden_ = hidden;
  ReplaceDraftName(nullptr, draft->hidden_.c_str());
  if (exists && chmod(hidden.c_str(), old.st_mode & ACCESSPERMS) != 0) return draft->Failure(errno);
  return draft;
}

void Draft::RemoveAll() {
  for (const char* name : draft_names) {
    if (name != nullptr) unlink(name);
  }
}

Draft::~Draft() {
  if (hidden_.empty()) return;
  unlink(hidden_.c_str());
  ReplaceDraftName(hidden_.c_str(), nullptr);
}

absl::Status Draft::WriteAt(std::int64_t offset, std::string_view bytes) {
  size_ = std::max(size_, offset + std::ssize(bytes));
  const bool written = fseeko(file_.get(), offset, SEEK_SET) == 0 &&
                       std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() &&
                       std::fflush(file_.get()) == 0;
  return written ? absl::OkStatus() : Failure(errno);
}

absl::StatusOr<std::string> Draft::ReadAt(std::int64_t offset, std::int64_t count) const {
  std::string bytes(count, '\0');
  const std::int64_t got = pread(fileno(file_.get()), bytes.data(), count, offset);
  if (got != count) return Failure(got < 0 ? errno : EIO);
  return bytes;
}

absl::Status Draft::Sync() {
  return fsync(fileno(file_.get())) == 0 ? absl::OkStatus() : Failure(errno);
}

absl::Status Draft::Publish() {
  if (std::rename(hidden_.c_str(), target_.c_str()) != 0) return Failure(errno);
  ReplaceDraftName(hidden_.c_str(), nullptr);
  hidden_.clear();
  return absl::OkStatus();
}

absl::Status Draft::Failure(int error) const {
  return FileError(path_, absl::FailedPreconditionError(std::strerror(error)));
}

}  // namespace spectrad::cli
