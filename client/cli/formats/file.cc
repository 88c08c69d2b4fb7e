#include "client/cli/formats/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad::cli {
namespace {

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};
using Stream = std::unique_ptr<std::FILE, CloseStream>;

absl::Status TooLarge(const std::string& path, std::int64_t max_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat(path, ": it has more than the ", max_bytes, " bytes that can be read"));
}

// A file written in full at `draft`, waiting to be renamed to `target`.
struct Replacement {
  std::filesystem::path draft;
  std::filesystem::path target;
};

// Adds the draft to `replacements` as soon as it exists, so that the caller can remove it.
absl::Status WriteDraft(const OutputFile& file, std::vector<Replacement>& replacements) {
  // Renaming onto a symbolic link would replace the link, not the file behind it.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(file.path, error);
  if (error) return absl::ErrnoToStatus(error.value(), file.path);
  struct stat old = {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    return absl::FailedPreconditionError(absl::StrCat(file.path, ": it is not a regular file"));
  }
  if (exists && access(target.c_str(), W_OK) != 0) return absl::ErrnoToStatus(errno, file.path);

  const std::filesystem::path draft =
      target.parent_path() / absl::StrCat(".spectra-", absl::Hex(std::random_device()()), ".part");
  const Stream stream(std::fopen(draft.c_str(), "wbx"));
  if (stream == nullptr) return absl::ErrnoToStatus(errno, file.path);
  replacements.push_back({draft, target});

  const int descriptor = fileno(stream.get());
  bool ok = !exists || fchmod(descriptor, old.st_mode & ACCESSPERMS) == 0;
  for (const std::string_view piece : file.pieces) {
    ok = ok && std::fwrite(piece.data(), 1, piece.size(), stream.get()) == piece.size();
  }
  ok = ok && std::fflush(stream.get()) == 0 && fsync(descriptor) == 0;
  return ok ? absl::OkStatus() : absl::ErrnoToStatus(errno, file.path);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t max_bytes) {
  const Stream stream(std::fopen(path.c_str(), "rb"));
  struct stat facts = {};
  if (stream == nullptr || fstat(fileno(stream.get()), &facts) != 0) {
    return absl::ErrnoToStatus(errno, path);
  }
  if (facts.st_size > max_bytes) return TooLarge(path, max_bytes);

  std::string contents;
  contents.reserve(facts.st_size);
  std::array<char, 1 << 16> block;
  while (!std::feof(stream.get())) {
    const std::int64_t count = std::fread(block.data(), 1, block.size(), stream.get());
    if (std::ferror(stream.get())) return absl::ErrnoToStatus(errno, path);
    if (std::ssize(contents) + count > max_bytes) return TooLarge(path, max_bytes);
    contents.append(block.data(), count);
  }
  return contents;
}

absl::Status WriteFiles(absl::Span<const OutputFile> files) {
  std::vector<Replacement> replacements;
  absl::Cleanup remove_drafts = [&] {
    for (const Replacement& replacement : replacements) unlink(replacement.draft.c_str());
  };
  for (const OutputFile& file : files) {
    ABSL_RETURN_IF_ERROR(WriteDraft(file, replacements));
  }
  for (const auto& [draft, target] : replacements) {
    if (std::rename(draft.c_str(), target.c_str()) != 0) {
      return absl::ErrnoToStatus(errno, target.native());
    }
  }
  std::move(remove_drafts).Cancel();
  return absl::OkStatus();
}

}  // namespace spectrad::cli
